//! Hides what differs from one run to the next.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

const AGE: &str = r"\d+[dhms]( \d+[hms])?";
const MONTH: &str = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";

static MASKS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let masks = [
        (r"(?s)<style>.*?</style>", "<style>[style]</style>"),
        // Which month a file of some age falls in depends on the date.
        (r"(?s)(<h2>Size by month.*?<ol>).*?</ol>", "$1[months]</ol>"),
        (r#""\d{4}-\d\d-\d\dT[0-9:.]+Z""#, r#""[time]""#),
        // As wide as what it hides, so that columns stay aligned.
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "[time to the second]"),
        (r"\d+ \w+ \d{4}, \d\d:\d\d UTC", "[time in words]"),
        (r"\b\d{4}-\d\d-\d\d\b", "[the date]"),
        (r#"(?m)(^|")\d{4}-\d\d\b"#, "$1[month]"),
        (&format!(r"{MONTH} \d{{4}}"), "[month ]"),
        (&format!(r"\b{AGE}(?<space>\s+)ago\b"), "[age]${space}ago"),
        (&format!(r"(?<before>(due |ends |[(>])in\s+){AGE}"), "$before[age]"),
        (r"127\.0\.0\.1:\d+", "127.0.0.1:[port]"),
        (r#""sweep":"[0-9a-f]{16}""#, r#""sweep":"[id]""#),
        (r#"((so_far|"cost|"net|"a_month)":)[0-9.e-]+"#, "$1[dollars]"),
        (r"(,stack-cost[,0]{17})[0-9.,-]+", "$1[dollars]"),
        (r"(?<what>-|estimated |loses )\$\d\.\d\d", "$what$$?.??"),
        // The cost of a round goes by the sizes of compressed items, which hold ports and times.
        (
            r"\$\d\.\d\d(?<what>(  |</td><td[^>]*>)(Total|A round each|Tracking|[0-9,]+ listings|Events=))",
            "$$?.??$what",
        ),
        (r#"(("stack_cost":\{|"A round each[^"]*",)"dollars_a_month":)[0-9.]+"#, "$1[dollars]"),
    ];
    masks.into_iter().map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask)).collect()
});

pub fn apply(text: &str, directory: &Path) -> String {
    let mut text = text.replace(directory.to_str().unwrap(), "[directory]");
    for (pattern, mask) in MASKS.iter() {
        text = pattern.replace_all(&text, *mask).into_owned();
    }
    let fold_json = |line: &str| if line.starts_with("{\"") { fold(line) } else { line.into() };
    let text: String = text.split_inclusive('\n').map(fold_json).collect();
    // `doctor` merges two roots' checks if they read the same, which they do unless a second ends between them.
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    lines.dedup_by(|one, other| one == other && one.contains("[age] ago"));
    lines.concat()
}

/// Breaks a line of JSON after each field and each item of a field, so that a diff shows what has changed.
fn fold(json: &str) -> String {
    let (mut folded, mut depth, mut in_string, mut escaped) = (String::new(), 0, false, false);
    for character in json.chars() {
        folded.push(character);
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            ',' if depth <= 2 => folded += &format!("\n{:depth$}", ""),
            _ => {}
        }
    }
    folded
}
