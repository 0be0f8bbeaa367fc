//! Answers a query's filters from the catalog, and keeps placeholders from matching.

use codeindex_volume::{RepoHandle, Skip};
use codeindex_zoekt::query::{Expr, Field, Filter, Pattern, Query, Resolve, Text};

use super::{
    narrow::language_named,
    selection::{Selection, branches, id_set, is_named_by},
};
use crate::Error;

impl Selection<'_> {
    /// The query for Zoekt. Repositories that it rules out are dropped first, so that their shards are not visited.
    pub fn lower(&mut self, expr: &Expr) -> Result<Query, Error> {
        let required = if let Expr::And(terms) = expr { &terms[..] } else { std::slice::from_ref(expr) };
        let had_targets = !self.targets.is_empty();
        for term in required {
            if let Expr::Filter(filter) = term
                && let Some(accepts) = repo_test(filter)?
            {
                self.targets.retain(|target| accepts(target.repo));
            }
        }
        if had_targets && self.targets.is_empty() {
            self.notices.push("The query's filters select none of your repositories; see list_repos.".into());
        }
        expr.lower(self)
    }
}

impl Resolve for Selection<'_> {
    type Error = Error;

    fn text(&mut self, text: &Text) -> Query {
        text_query(text)
    }

    fn filter(&mut self, filter: &Filter) -> Result<Query, Error> {
        let builds = self.targets.iter().flat_map(|target| target.index.builds().map(move |build| (target, build.id)));
        Ok(match filter {
            Filter::Language(alias) => Query::Language(language_named(alias)?.to_owned()),
            Filter::Branch(part) => {
                let refs = builds.flat_map(|(target, build)| target.refs.iter().map(move |at| (build, at)));
                let query = branches(refs.filter(|(_, at)| is_named_by(at, part)));
                if query == Query::Branches(Vec::new()) {
                    self.notices.push(format!("No indexed ref has `{part}` in its name; see list_repos."));
                }
                self.preferred_refs.push(part.clone());
                query
            }
            _ => {
                let accepts = repo_test(filter)?;
                let accepted = builds.filter(|(target, _)| accepts.as_ref().is_some_and(|test| test(target.repo)));
                Query::RepoIds(id_set(accepted.map(|(_, build)| build)))
            }
        })
    }
}

type RepoTest<'f> = Box<dyn Fn(RepoHandle) -> bool + 'f>;

/// `None` for a filter that is about files.
fn repo_test(filter: &Filter) -> Result<Option<RepoTest<'_>>, Error> {
    Ok(Some(match filter {
        Filter::Language(_) | Filter::Branch(_) => return Ok(None),
        Filter::Archived(wanted) => Box::new(|repo| repo.repo().facts.archived == *wanted),
        Filter::Fork(wanted) => Box::new(|repo| repo.repo().facts.fork == *wanted),
        Filter::Public(wanted) => Box::new(|repo| (repo.repo().facts.visibility == "public") == *wanted),
        Filter::Repo(regex) => {
            let regex = regex.compile(true)?;
            Box::new(move |repo| regex.is_match(repo.name().as_bytes()))
        }
        Filter::Meta { key, value } => {
            let regex = value.compile(true)?;
            let matches = move |text: &String| regex.is_match(text.as_bytes());
            match key.as_str() {
                "topic" => Box::new(move |repo| repo.repo().facts.topics.iter().any(&matches)),
                "visibility" => Box::new(move |repo| matches(&repo.repo().facts.visibility)),
                _ => {
                    return Err(Error::Invalid(format!("`meta.{key}` is unknown; use meta.topic or meta.visibility.")));
                }
            }
        }
    }))
}

/// A skipped file holds a placeholder for its text. Only its path may match.
pub(super) fn text_query(text: &Text) -> Query {
    if matches!(text.field, Field::Path | Field::Symbol) {
        return Query::Text(text.clone());
    }
    let pattern = text.pattern.for_any_line_ending().unwrap_or_else(|| text.pattern.clone());
    let in_field = |field| Query::Text(Text { field, pattern: pattern.clone(), ..*text });
    if !matches_a_placeholder(text) {
        return in_field(text.field);
    }
    // A real file that quotes a placeholder has a line ending too.
    let has = |text: &str| Query::Text(Text::exact(Pattern::Literal(text.to_owned()), Field::Content));
    let is_placeholder = Query::And(vec![has("NOT-INDEXED: "), has("\n").negated()]);
    let in_content = Query::And(vec![in_field(Field::Content), is_placeholder.negated()]);
    if text.field == Field::Content { in_content } else { Query::Or(vec![in_field(Field::Path), in_content]) }
}

/// The guard costs time in every shard, and few patterns need it.
fn matches_a_placeholder(text: &Text) -> bool {
    let placeholders = Skip::ALL.map(Skip::placeholder);
    let required = text.pattern.required_text().to_lowercase();
    placeholders.iter().any(|placeholder| placeholder.to_lowercase().contains(&required))
        && match &text.pattern {
            Pattern::Literal(literal) => !literal.is_empty(),
            Pattern::Regex(regex) => regex
                .compile(text.case_sensitive)
                .map_or(true, |regex| placeholders.iter().any(|placeholder| regex.is_match(placeholder.as_bytes()))),
        }
}
