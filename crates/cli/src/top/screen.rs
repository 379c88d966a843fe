//! What `tare top` shows, and the keys that change it.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Paragraph, Sparkline, Tabs};
use tare_core::model::{Moment, Profile};
use tare_core::report::live::{Live, Row};
use tare_core::report::{View, safe};
use tare_core::wording::units::{bytes, three_digits};

const VIEWS: [(&str, View); 5] = [
    ("1 Lines", View::Lines),
    ("2 Functions", View::Functions),
    ("3 Tree", View::Tree),
    ("4 Threads", View::Threads),
    ("5 Requests", View::Requests),
];
const WINDOWS_S: [u32; 6] = [1, 2, 5, 15, 60, 300];
/// Below these the charts give way, and then the rest of the frame.
const CHARTS_HEIGHT: u16 = 14;
const FRAME_HEIGHT: u16 = 5;
const LABEL_WIDTH: u16 = 20;

pub struct Screen {
    pid: u32,
    profile: Option<Arc<Profile>>,
    view: usize,
    window: usize,
    scroll: u16,
    page: u16,
    is_paused: bool,
    /// Shown in place of the keys, until the next key.
    pub notice: Option<String>,
}

impl Screen {
    pub fn new(pid: u32) -> Self {
        Self { pid, profile: None, view: 0, window: 2, scroll: 0, page: 1, is_paused: false, notice: None }
    }

    /// Says whether it was taken.
    pub fn update(&mut self, profile: Arc<Profile>) -> bool {
        (!self.is_paused).then(|| self.profile = Some(profile)).is_some()
    }

    pub fn press(&mut self, key: KeyCode) {
        let view = self.view;
        self.notice = None;
        match key {
            KeyCode::Char(digit @ '1'..='5') => self.view = digit as usize - '1' as usize,
            KeyCode::Tab | KeyCode::Right => self.view = (view + 1) % VIEWS.len(),
            KeyCode::BackTab | KeyCode::Left => self.view = (view + VIEWS.len() - 1) % VIEWS.len(),
            KeyCode::Char('+' | '=') => self.window = (self.window + 1).min(WINDOWS_S.len() - 1),
            KeyCode::Char('-') => self.window = self.window.saturating_sub(1),
            KeyCode::Char(' ' | 'p') => self.is_paused = !self.is_paused,
            KeyCode::Down | KeyCode::Char('j') => self.scroll = self.scroll.saturating_add(1),
            KeyCode::Up | KeyCode::Char('k') => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::PageDown => self.scroll = self.scroll.saturating_add(self.page),
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(self.page),
            KeyCode::Home => self.scroll = 0,
            _ => {}
        }
        self.scroll = if self.view == view { self.scroll } else { 0 };
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let whole = frame.area();
        let [charts, bars] = [CHARTS_HEIGHT, FRAME_HEIGHT].map(|least| u16::from(whole.height >= least));
        let heights = [bars, charts, charts, bars].map(Constraint::Length);
        let heights = heights.into_iter().chain([Constraint::Fill(1), Constraint::Length(bars)]);
        let [title, cores, memory, tabs, body, keys] = Layout::vertical(heights).areas(whole);
        frame.render_widget(self.keys(whole.width), keys);
        let Some(profile) = &self.profile else {
            return frame.render_widget(format!("Attaching to {}…", self.pid), body);
        };
        let window_s = WINDOWS_S[self.window];
        let live =
            Live::of(profile, window_s.into(), VIEWS[self.view].1, whole.width.into(), body.height.into());
        let state = if self.is_paused { "paused" } else { "last" };
        frame.render_widget(
            Line::from(format!("{}  {state} {window_s} s  {}", self.pid, live.command)).bold(),
            title,
        );
        let timeline = &profile.timeline;
        chart(frame, cores, format!("{} cores", three_digits(live.cores)), timeline, |moment| {
            (100.0 * moment.cores) as u64
        });
        let resident = |moment: &Moment| moment.anonymous_bytes + moment.file_bytes;
        let label = timeline.last().map(|moment| format!("{} resident", bytes(resident(moment))));
        chart(frame, memory, label.unwrap_or_default(), timeline, resident);
        let padding = if whole.width < 64 { "" } else { " " };
        frame.render_widget(
            Tabs::new(VIEWS.map(|view| view.0)).select(self.view).padding(padding, padding),
            tabs,
        );

        let line = |row: Row| match row {
            Row::Heading(text) => Line::from(text).bold(),
            Row::Plain(text) => Line::from(text),
        };
        self.page = body.height.max(1);
        self.scroll = self.scroll.min((live.rows.len() as u16).saturating_sub(body.height));
        frame.render_widget(
            Paragraph::new(Text::from_iter(live.rows.into_iter().map(line))).scroll((self.scroll, 0)),
            body,
        );
    }

    fn keys(&self, width: u16) -> Line<'_> {
        let pause = if self.is_paused { "resume" } else { "pause" };
        Line::from(match &self.notice {
            Some(notice) => safe::terminal(notice).into_owned(),
            None if width < 70 => format!("q quit  s save  space {pause}  tab view"),
            None => format!("q save and quit  s save  space {pause}  tab view  +/- seconds  ↑↓ scroll"),
        })
        .reversed()
    }
}

/// One column for each half of a second, with the newest on the right.
fn chart(frame: &mut Frame, area: Rect, label: String, timeline: &[Moment], height: impl Fn(&Moment) -> u64) {
    let [left, right] =
        Layout::horizontal([Constraint::Length(LABEL_WIDTH), Constraint::Fill(1)]).areas(area);
    let halves = timeline.chunk_by(|one, next| (2.0 * one.time_s) as u64 == (2.0 * next.time_s) as u64);
    let means: Vec<u64> =
        halves.map(|half| half.iter().map(&height).sum::<u64>() / half.len() as u64).collect();
    frame.render_widget(label, left);
    frame.render_widget(
        Sparkline::default().data(&means[means.len().saturating_sub(right.width.into())..]),
        right,
    );
}
