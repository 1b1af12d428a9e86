//! Dates and times as people write them, read as seconds since 1970. Without a zone, they are in UTC.

use arrow_array::types::TimestampMicrosecondType;
use arrow_cast::parse::Parser;
use chrono::{Datelike, NaiveDate, NaiveTime};

/// chrono's formats, in which `%B` takes a month's name in full or shortened. `%y` comes before `%Y`, which
/// would read `24` as the year 24.
const DAY_FIRST: [&str; 2] = ["%d/%m/%y", "%d/%m/%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%y", "%m/%d/%Y"];
const MONTH_NAMED: [&str; 7] =
    ["%d %B %y", "%d %B %Y", "%d/%B/%y", "%d/%B/%Y", "%d/ %B %Y", "%B %d, %Y", "%B %d %Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
/// Two digits stand for one of the hundred years from this one. Tables hold more of the past than of the future.
pub(super) const FIRST_SHORT_YEAR: i32 = 1940;

/// What a text can mean.
#[derive(Clone, Copy)]
pub(super) enum Date {
    Certain(f64),
    /// Day and month are numbers before the year. Each way to read them may or may not give a date.
    Ordered {
        day_first: Option<f64>,
        month_first: Option<f64>,
    },
}

impl Date {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(seconds) = iso(text) {
            return Some(Self::Certain(seconds));
        }
        let mark = text.chars().find(|letter| ['/', '.', '-'].contains(letter)).unwrap_or('/');
        let slashed = text.replacen(mark, "/", 2);
        if slashed.find('/') == Some(4) {
            return first_fit(&slashed, &["%Y/%m/%d"]).map(Self::Certain);
        }
        match (first_fit(&slashed, &DAY_FIRST), first_fit(&slashed, &MONTH_FIRST)) {
            (None, None) => {
                first_fit(text, &MONTH_NAMED).or_else(|| first_fit(&slashed, &MONTH_NAMED)).map(Self::Certain)
            }
            (Some(seconds), other) if other == Some(seconds) => Some(Self::Certain(seconds)),
            (day_first, month_first) => Some(Self::Ordered { day_first, month_first }),
        }
    }

    /// Whether the day comes first, if only one order gives a date.
    pub fn settles_order(self) -> Option<bool> {
        match self {
            Self::Ordered { day_first, month_first } if day_first.is_some() != month_first.is_some() => {
                Some(day_first.is_some())
            }
            _ => None,
        }
    }
}

/// An ISO 8601 date or time.
pub(super) fn iso(text: &str) -> Option<f64> {
    let microseconds = match text.as_bytes().get(4)? {
        b'-' => TimestampMicrosecondType::parse(text),
        b'/' => TimestampMicrosecondType::parse(&text.replacen('/', "-", 2)),
        _ => None,
    };
    microseconds.map(|microseconds| microseconds as f64 / 1e6)
}

/// A date in the first of `formats` that fits, and any time of day after it.
fn first_fit(text: &str, formats: &[&str]) -> Option<f64> {
    formats.iter().find_map(|format| {
        let (mut date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        if format.contains("%y") {
            date = date.with_year(FIRST_SHORT_YEAR + (date.year() - FIRST_SHORT_YEAR) % 100)?;
        }
        let time = if rest.is_empty() {
            NaiveTime::MIN
        } else {
            let clock = rest.strip_prefix([' ', ',', 'T'])?.trim_start();
            CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(clock, format).ok())?
        };
        Some(date.and_time(time).and_utc().timestamp_micros() as f64 / 1e6)
    })
}

/// Whether the text is a date whose year has two digits.
pub(super) fn has_short_year(text: &str) -> bool {
    Date::parse(text).is_some()
        && text.split(|letter: char| !letter.is_ascii_digit()).all(|digits| digits.len() != 4)
}

/// Whether the text starts like `31/01/2024`, `1/31/24` or `31 Jan 2024`, be it a valid date or not.
pub(super) fn resembles_date(text: &str) -> bool {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let parts: Vec<&str> =
        text.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty()).take(3).collect();
    let count = |test: &dyn Fn(&str) -> bool| parts.iter().filter(|part| test(part)).count();
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let short = count(&|part| digits(part) && part.len() <= 2);
    let years = count(&|part| digits(part) && part.len() == 4);
    let months = count(&|part| MONTHS.iter().any(|month| part.to_lowercase().starts_with(month)));
    match (short, years, months) {
        // 31.01.2024, 31 Jan 2024 and 31-Jan-24.
        (2, 1, 0) | (1, 1, 1) | (2, 0, 1) => true,
        // 1/31/24, but not a version such as 1.2.3.
        (3, ..) => text.contains('/'),
        _ => false,
    }
}
