//! Each tool's command line, made from its schema, so that the two cannot drift apart.

use clap::{Arg, ArgAction, ArgMatches, Command, Error, FromArgMatches, error::ErrorKind};
use codeindex_mcp_server::{stdio::Tool, tools};
use serde_json::{Map, Value};

const SEARCH: &str = "search_code";
/// Required arguments, given without their flags.
const WORDS: &str = "words";

pub struct ToolCall {
    pub tool: String,
    pub arguments: Map<String, Value>,
}

/// The arguments of `search_code`.
pub struct Search(pub ToolCall);

fn properties(tool: &Tool) -> impl Iterator<Item = (&String, &Value)> {
    tool.input_schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn required(tool: &Tool) -> Vec<&str> {
    let names = tool.input_schema.get("required").and_then(Value::as_array).into_iter().flatten();
    names.filter_map(Value::as_str).collect()
}

/// What may be given without its flag: what is required, or else the repository.
fn positional(tool: &Tool) -> Vec<&str> {
    let required = required(tool);
    if required.is_empty() && properties(tool).any(|(name, _)| name == "repo") { vec!["repo"] } else { required }
}

/// Clap wants names that live for ever.
fn kept(text: impl Into<String>) -> &'static str {
    text.into().leak()
}

fn with_arguments(command: Command, tool: &Tool) -> Command {
    let flag = |(name, schema): (&String, &Value)| {
        let flag = Arg::new(kept(name)).long(kept(name.replace('_', "-"))).value_name(kept(name.to_uppercase()));
        let flag = if name.contains('_') { flag.alias(kept(name)) } else { flag };
        let flag = flag.help(schema["description"].as_str().unwrap_or_default().to_owned());
        match (schema["type"].as_str(), schema["enum"].as_array()) {
            (Some("boolean"), _) => flag.action(ArgAction::SetTrue),
            (Some("integer"), _) => flag.value_parser(clap::value_parser!(u64)),
            (_, Some(choices)) => {
                flag.value_parser(choices.iter().filter_map(Value::as_str).map(kept).collect::<Vec<_>>())
            }
            _ => flag.allow_hyphen_values(true),
        }
    };
    let names: Vec<_> = positional(tool).iter().map(|name| kept(name.to_uppercase())).collect();
    let words = (!names.is_empty()).then(|| {
        let words = Arg::new(WORDS).num_args(1..).value_names(names).action(ArgAction::Set);
        words.help("In this order, unless given by its flag")
    });
    command.args(words).args(properties(tool).map(flag))
}

fn read(name: &str, matches: &ArgMatches) -> Result<ToolCall, Error> {
    let tool = find(name);
    let given = |(name, schema): (&String, &Value)| {
        let value = match schema["type"].as_str() {
            Some("boolean") => matches.get_flag(name).then_some(true.into()),
            Some("integer") => matches.get_one::<u64>(name).map(|number| (*number).into()),
            _ => matches.get_one::<String>(name).map(|text| text.as_str().into()),
        };
        Some((name.clone(), value?))
    };
    let mut arguments: Map<_, _> = properties(&tool).filter_map(given).collect();
    let mut words = matches.try_get_many::<String>(WORDS).ok().flatten().into_iter().flatten();
    for missing in positional(&tool) {
        if arguments.contains_key(missing) {
            continue;
        }
        // A query of several words needs no quotes.
        let taken: Vec<_> = words.by_ref().take(if missing == "query" { usize::MAX } else { 1 }).cloned().collect();
        if !taken.is_empty() {
            arguments.insert(missing.to_owned(), taken.join(" ").into());
        } else if required(&tool).contains(&missing) {
            let message = format!("{name} needs {}", missing.to_uppercase());
            return Err(Error::raw(ErrorKind::MissingRequiredArgument, message));
        }
    }
    match words.next() {
        Some(word) => Err(Error::raw(ErrorKind::TooManyValues, format!("{word:?} is one argument too many"))),
        None => Ok(ToolCall { tool: name.to_owned(), arguments }),
    }
}

fn find(name: &str) -> Tool {
    tools::list().into_iter().find(|tool| tool.name == name).expect("only tools are offered")
}

impl clap::Subcommand for ToolCall {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(tools::list().iter().map(|tool| {
            let about = tool.description.as_deref().unwrap_or_default().to_owned();
            with_arguments(Command::new(kept(tool.name.as_ref())).about(about), tool)
        }))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        tools::list().iter().any(|tool| tool.name == name)
    }
}

impl FromArgMatches for ToolCall {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let (name, matches) = matches.subcommand().ok_or_else(|| Error::new(ErrorKind::MissingSubcommand))?;
        read(name, matches)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl clap::Args for Search {
    fn augment_args(command: Command) -> Command {
        with_arguments(command, &find(SEARCH))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Search {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        read(SEARCH, matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
