//! The pieces of a page. Users' words enter it only through [`text`] and [`name`].

use super::axis::extent;
use super::colour::{BLUE, RED, css};
use super::destination::MARK;

/// The most characters shown of a name.
const LONGEST_NAME: usize = 60;

/// Words as markup that shows exactly those words, in an element or a quoted attribute.
pub(super) fn text(words: &str) -> String {
    let mut markup = String::with_capacity(words.len());
    for letter in words.chars() {
        match letter {
            '&' => markup.push_str("&amp;"),
            '<' => markup.push_str("&lt;"),
            '>' => markup.push_str("&gt;"),
            '"' => markup.push_str("&quot;"),
            '\'' => markup.push_str("&#39;"),
            _ if letter.is_control() && letter != '\n' => markup.push(' '),
            _ => markup.push(letter),
        }
    }
    markup
}

/// Like [`text`], with the middle of a long name left out.
pub(super) fn name(words: &str) -> String {
    let (length, half) = (words.chars().count(), LONGEST_NAME / 2);
    if length <= LONGEST_NAME {
        return text(words);
    }
    text(&words.chars().take(half).chain(['…']).chain(words.chars().skip(length - half)).collect::<String>())
}

/// About four significant digits, without trailing zeros.
pub(super) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match value.abs() {
        0.0 => "0".to_owned(),
        1e-3..1e3 => rounded.to_string(),
        1e3..1e12 => format!("{value:.0}"),
        _ => format!("{rounded:e}"),
    }
}

pub(super) fn page(title: &str, subtitle: &str, body: &str) -> String {
    let (title, subtitle, style) = (text(title), text(subtitle), include_str!("style.css"));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="{MARK}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><p class="brand">candle-linear</p><h1>{title}</h1><p>{subtitle}</p></header>
<main>
{body}</main>
</body>
</html>
"#
    )
}

/// All three are markup.
pub(super) fn section(heading: &str, note: &str, body: &str) -> String {
    format!("<section><h2>{heading}</h2><p class=\"note\">{note}</p>\n{body}</section>\n")
}

/// A table of markup.
pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: String = header.iter().map(|cell| format!("<th>{cell}</th>")).collect();
    let row = |cells: Vec<String>| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    let rows: String = rows.into_iter().map(row).collect();
    format!("<div class=\"scroll\"><table class=\"list\"><tr>{header}</tr>\n{rows}</table></div>")
}

/// Plain text whose columns are aligned with spaces.
pub(super) fn preformatted(words: &str) -> String {
    format!("<pre>{}</pre>", text(words.trim_end()))
}

/// Blocks side by side, as far as they fit.
pub(super) fn panels(blocks: impl IntoIterator<Item = String>) -> String {
    let blocks: String = blocks.into_iter().map(|block| format!("<div>{block}</div>\n")).collect();
    format!("<div class=\"panels\">{blocks}</div>")
}

/// A bar for each name, to the right in blue or to the left in red.
pub(super) fn bars(values: &[(String, f64)]) -> String {
    let (low, high) = extent(values.iter().map(|pair| pair.1).chain([0.0]));
    let place = |value: f64| if high > low { 100.0 * (value - low) / (high - low) } else { 0.0 };
    let bar = |(words, value): &(String, f64)| {
        let (label, colour) = (name(words), css(if *value > 0.0 { BLUE } else { RED }));
        let (start, width) = (place(value.min(0.0)), (place(*value) - place(0.0)).abs());
        format!(
            "<tr><td title=\"{label}\">{label}</td><td><i style=\"margin-left:{start:.1}%;width:{width:.1}%;\
             background:{colour}\"></i></td><td>{}</td></tr>\n",
            number(*value)
        )
    };
    format!(
        "<table class=\"bars\" style=\"--zero:{:.1}%\">{}</table>",
        place(0.0),
        values.iter().map(bar).collect::<String>()
    )
}

/// Pictures, each a data URI with the markup of its caption.
pub(super) fn gallery(pictures: Vec<(String, String)>) -> String {
    let figure = |(uri, caption)| {
        format!("<figure><img alt=\"\" src=\"{uri}\"><figcaption>{caption}</figcaption></figure>\n")
    };
    format!("<div class=\"gallery\">{}</div>", pictures.into_iter().map(figure).collect::<String>())
}
