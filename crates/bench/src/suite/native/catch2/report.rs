//! What Catch2's XML reporter writes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use memchr::memmem::find;
use roxmltree::{Document, Node};

use crate::error::Error;
use crate::suite::native::harness::Measured;

/// Each is flushed: one just before a benchmark's samples, and one just after them.
const BEFORE_SAMPLES: &[u8] = b"estimatedDuration=";
const AFTER_SAMPLES: &[u8] = b"</BenchmarkResults>";
const PAUSE: Duration = Duration::from_millis(2);
const MOST_MESSAGES: usize = 5;

#[derive(Default)]
pub struct Case {
    pub timings: Vec<Timing>,
    pub failure: Option<String>,
    pub is_skipped: bool,
}

pub struct Timing {
    pub name: String,
    /// Outermost first.
    pub sections: Vec<String>,
    /// With the mean.
    pub measured: Option<Measured>,
    /// Only for a run that was watched.
    pub sampled: Option<Range<SystemTime>>,
}

impl Case {
    pub fn failed(how: String) -> Self {
        Self { failure: Some(how), ..Self::default() }
    }

    /// An assertion anywhere in a test case may be the one that checks a benchmark.
    pub fn result(&self, timing: &Timing) -> Result<Measured, String> {
        self.failure.clone().map_or(timing.measured.ok_or_else(|| "It reported no time".to_owned()), Err)
    }
}

/// Catch2 lets through two control characters that XML forbids.
pub fn text(written: &[u8]) -> String {
    String::from_utf8_lossy(written).replace(['\x0b', '\x0c'], " ")
}

/// A test case's name as an attribute gives it.
pub fn plain(name: &str) -> String {
    name.trim().replace(['\t', '\n'], " ")
}

pub fn all<'a, 'x>(node: Node<'a, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |node| node.has_tag_name(tag))
}

/// The test cases by name. `spans` are those of [`watch`].
pub fn read(written: &[u8], spans: &[Range<SystemTime>]) -> Option<BTreeMap<String, Case>> {
    let (text, mut spans, mut cases) = (text(written), spans.iter(), BTreeMap::<_, Case>::new());
    let document = Document::parse(&text).ok()?;
    let name = |node: Node| node.attribute("name").unwrap_or_default().to_owned();
    for node in all(document.root(), "TestCase") {
        let case = cases.entry(plain(&name(node))).or_default();
        for results in all(node, "BenchmarkResults") {
            let mut sections: Vec<_> =
                results.ancestors().filter(|node| node.has_tag_name("Section")).map(name).collect();
            sections.reverse();
            let (measured, sampled) = (measured(results), spans.next().cloned());
            case.timings.push(Timing { name: name(results), sections, measured, sampled });
        }
        case.is_skipped |= all(node, "Skip").next().is_some();
        if all(node, "OverallResult").all(|result| result.attribute("success") != Some("true"))
            || all(node, "failed").next().is_some()
        {
            let messages: Vec<_> = node.descendants().filter_map(message).take(MOST_MESSAGES).collect();
            case.failure =
                Some(Error::failed("failed:", messages.join("\n")).of("Its test case").to_string());
        }
    }
    Some(cases)
}

fn measured(results: Node) -> Option<Measured> {
    let number = |node: Node, name: &str| {
        node.attribute(name)?.parse::<f64>().ok().filter(|number| number.is_finite())
    };
    let calls = number(results, "samples")? * number(results, "iterations")?;
    Some(Measured { calls: calls as u64, call_s: number(all(results, "mean").next()?, "value")? / 1e9 })
}

fn message(node: Node) -> Option<String> {
    let inside = |node: Node| node.text().unwrap_or_default().trim().to_owned();
    let part = |tag| all(node, tag).next().map(inside).unwrap_or_default();
    let what = match node.tag_name().name() {
        "Expression" if node.attribute("success") == Some("false") => {
            format!(
                "{}({}) with {}",
                node.attribute("type").unwrap_or_default(),
                part("Original"),
                part("Expanded")
            )
        }
        "Exception" | "FatalErrorCondition" | "Failure" => inside(node),
        "failed" => return node.attribute("message").map(str::to_owned),
        _ => return None,
    };
    let file = Path::new(node.attribute("filename")?).file_name()?.display();
    Some(format!("{file}:{}: {what}", node.attribute("line")?))
}

/// Notes when each benchmark took its samples, by reading the report while `run` writes it.
pub fn watch<T>(report: &Path, run: impl FnOnce() -> T) -> io::Result<(T, Vec<Range<SystemTime>>)> {
    let (mut file, is_over) = (File::create_new(report)?, AtomicBool::new(false));
    let follow = || {
        let (mut unread, mut start, mut spans) = (Vec::new(), None, Vec::new());
        loop {
            let (is_last, now) = (is_over.load(Ordering::Acquire), SystemTime::now());
            let _ = file.read_to_end(&mut unread);
            while let Some(at) = find(&unread, AFTER_SAMPLES) {
                spans.push(start.take().unwrap_or(now)..now);
                unread.drain(..at + AFTER_SAMPLES.len());
            }
            start = start.or(find(&unread, BEFORE_SAMPLES).map(|_| now));
            // A mark may have been written only in part.
            unread.drain(..unread.len().saturating_sub(AFTER_SAMPLES.len()));
            if is_last {
                return spans;
            }
            thread::sleep(PAUSE);
        }
    };
    thread::scope(|scope| {
        let follower = thread::Builder::new().spawn_scoped(scope, follow)?;
        let ran = run();
        is_over.store(true, Ordering::Release);
        Ok((ran, follower.join().unwrap_or_default()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_skips_and_failures_of_version_3_are_read() {
        let written = r#"<Catch2TestRun>
            <TestCase name="a &amp; b"><Section name="outer"><Section name="inner">
              <BenchmarkResults name="x" samples="3" iterations="4"><mean value="2e+09"/></BenchmarkResults>
            </Section></Section><OverallResult success="true" skips="0"/></TestCase>
            <TestCase name="off"><Skip filename="a.cc" line="1">why</Skip><OverallResult success="true"/></TestCase>
            <TestCase name="bad"><BenchmarkResults name="y"><failed message="boom"/></BenchmarkResults>
              <OverallResult success="false"/></TestCase>
        </Catch2TestRun>"#;
        let cases = read(written.as_bytes(), &[]).unwrap();
        let (good, bad) = (&cases["a & b"], &cases["bad"]);
        assert_eq!(good.timings[0].sections, ["outer", "inner"]);
        assert_eq!(good.result(&good.timings[0]), Ok(Measured { calls: 12, call_s: 2.0 }));
        assert!(cases["off"].is_skipped && cases["off"].failure.is_none());
        assert!(bad.result(&bad.timings[0]).unwrap_err().contains("boom"));
        assert!(read(&written.as_bytes()[..200], &[]).is_none());
    }
}
