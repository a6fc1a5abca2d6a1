//! `rpstar list`.

use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use crate::output::json;
use crate::style::BOLD_STYLE;
use rpstar_models::Scenario;
use rpstar_properties::Property;
use rpstar_protocol::Safeguard;
use std::io::{self, Write};

pub fn run(format: Format, out: &mut dyn Write) -> Result<Exit, Error> {
    let scenarios = Scenario::load_all_built_in();
    if format.json {
        writeln!(out, "{:#}", json::encode_list(&scenarios))?;
        return Ok(Exit::Done);
    }
    let format_property = |it: &Property| (it.name(), format!("{:12}  {}", it.kind().name(), it.statement()));
    write_section("Scenarios", scenarios.iter().map(|it| (it.name.as_str(), it.description.clone())).collect(), out)?;
    writeln!(out)?;
    write_section("Properties", Property::ALL.iter().map(format_property).collect(), out)?;
    writeln!(out)?;
    write_section("Safeguards", Safeguard::ALL.iter().map(|it| (it.name(), it.summary().to_owned())).collect(), out)?;
    Ok(Exit::Done)
}

fn write_section(title: &str, rows: Vec<(&str, String)>, out: &mut dyn Write) -> io::Result<()> {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    writeln!(out, "{BOLD_STYLE}{title}{BOLD_STYLE:#}")?;
    rows.iter().try_for_each(|(name, text)| writeln!(out, "  {name:width$}  {text}"))
}
