//! Results on stdout; progress, notes and warnings on stderr.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use candle_linear::{Event, Observer};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::args::Arguments;
use crate::flags::spell;

pub struct Console {
    /// Of several ranks, only the first speaks.
    speaks: bool,
    pub json: bool,
    verbose: bool,
    /// It is drawn only on a terminal.
    bar: ProgressBar,
}

impl Console {
    pub fn new(speaks: bool, arguments: &Arguments) -> Self {
        let target = if speaks { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self {
            speaks,
            json: arguments.json,
            verbose: arguments.verbose,
            bar: ProgressBar::with_draw_target(None, target),
        }
    }

    pub fn observe(&self, event: Event) {
        let style =
            |template| self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        match event {
            Event::Note(text) => self.say("note", &spell(text)),
            Event::Detail(text) if self.verbose => self.say("note", &spell(text)),
            Event::Warning(text) => self.say("warning", &spell(text)),
            _ if self.bar.is_hidden() => {}
            Event::Step { job, done, total } => {
                style("{msg} {wide_bar} {percent:>3}% {eta} left");
                self.bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
                self.bar.set_message(job.to_owned());
            }
            Event::Pass { l2, pass, objective, gap } => {
                style("{wide_msg} {elapsed}");
                self.bar
                    .set_message(format!("l2 {l2:e}  pass {pass}  objective {objective:.6}  gap {gap:.1e}"));
            }
            _ => {}
        }
    }

    /// Runs `work`, and prints its warnings after all of its notes, where they will be seen.
    pub fn with_warnings_last<T>(&self, work: impl FnOnce(Observer) -> T) -> T {
        let held = Mutex::new(Vec::new());
        let warnings = || held.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = work(&|event| match event {
            Event::Warning(text) => warnings().push(spell(text)),
            other => self.observe(other),
        });
        warnings().iter().for_each(|text| self.say("warning", text));
        outcome
    }

    pub fn wrote(&self, path: &Path) {
        self.say("note", &format!("wrote {}", path.display()));
    }

    fn say(&self, kind: &str, text: &str) {
        if self.speaks {
            // A closed stderr must not stop the work.
            let _ = self.bar.suspend(|| writeln!(std::io::stderr(), "{kind}: {text}"));
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Prints a result as text or as JSON, whichever was asked for.
    pub fn result(&self, text: impl Display, json: &serde_json::Value) -> std::io::Result<()> {
        self.clear();
        let text = if self.json { format!("{json:#}") } else { text.to_string() };
        writeln!(std::io::stdout(), "{}", text.trim_end())
    }
}
