//! What a forecast leaves out, and when the values cannot support it.

use super::growth::Shape;
use super::outlook::Outlook;
use crate::model::Note;
use crate::model::scale::VALUE_COUNTS;
use crate::wording::units::{percent, times};

/// A forecast is not supported farther out than this, nor with a range whose ends are farther apart.
const FARTHEST_REACH: f64 = 1000.0;
const WIDEST_RANGE: f64 = 30.0;
/// The largest value should be so many times the smallest, and cost so many times as much.
const LEAST_SPAN: f64 = 4.0;
const LEAST_RISE: f64 = 1.5;
/// Real code is hardly ever a polynomial of a higher degree.
const EXPONENTIAL: f64 = 4.5;

impl Outlook<'_> {
    /// Those of the runs, and those of the fit.
    pub fn warnings(&self) -> Vec<Note> {
        let unsupported = self.unsupported().map(|cause| {
            Note::new("forecast_unsupported", format!("These values cannot support the forecast: {cause}."))
        });
        let own = [self.waiting(), self.exponential(), unsupported];
        self.scale.warnings.iter().cloned().chain(own.into_iter().flatten()).collect()
    }

    fn unsupported(&self) -> Option<String> {
        let cpu_s = |&value: &f64| self.mean_at(value, |run| run.cpu_s);
        let costs_s: Vec<f64> = self.scale.values.iter().filter_map(cpu_s).collect();
        let (span, reach) = (self.largest / self.scale.values[0], self.target / self.largest);
        let wider = match span < LEAST_SPAN {
            // A much larger value might never end.
            _ if self.exponential().is_some() => "Raise --budget, or add values between them".to_owned(),
            true => format!("The largest is only {} the smallest: spread them over 8× or more", times(span)),
            false => "Add a larger value, or raise --budget".to_owned(),
        };
        let unknown = self.leaders().find(|row| !row.cpu.growth.is_known());
        let range = self.total().map_or(1.0, |total| total.high / total.low);
        let has_growth = self.leaders().any(|row| row.cpu.growth.shape == Shape::Power);
        Some(if costs_s.len() < *VALUE_COUNTS.start() {
            format!("only {} of them ran, and an exponent takes three", costs_s.len())
        } else if self.last_cpu_s() < LEAST_RISE * costs_s[0] && !has_growth && span >= 2.0 {
            "the CPU time hardly grows over them. Use larger ones, at which the work outweighs the start-up"
                .into()
        } else if let Some(row) = unknown {
            format!("the exponent of {} is not known. {wider}", row.place)
        } else if reach > FARTHEST_REACH {
            format!("it is for {} the largest, where other costs may lead. Add a larger value", times(reach))
        } else if range > WIDEST_RANGE {
            format!("the ends of its range are {} apart. {wider}", times(range))
        } else if span < LEAST_SPAN && reach > span {
            format!("they lie too close together. {wider}")
        } else {
            return None;
        })
    }

    fn waiting(&self) -> Option<Note> {
        let busy_s = self.mean_at(self.largest, |run| run.cpu_s + run.queued_s.unwrap_or(0.0))?;
        let waiting = 1.0 - busy_s / self.mean_at(self.largest, |run| run.wall_s)?;
        let message = format!(
            "The largest run waits for {} of its time, and only CPU time is fitted. `tare run` shows where it waits.",
            percent(waiting)
        );
        (waiting > 0.5).then(|| Note::new("mostly_waiting", message))
    }

    fn exponential(&self) -> Option<Note> {
        let row =
            self.leaders().find(|row| row.cpu.growth.at_least().is_some_and(|it| it.0 > EXPONENTIAL))?;
        let message = format!(
            "{} is so steep that it may be exponential, or have crossed a threshold. Its forecast may be far off.",
            row.place
        );
        Some(Note::new("may_be_exponential", message))
    }
}
