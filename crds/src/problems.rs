//! Faults in a spec that CEL cannot see. Each costs only the part that it is in.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Access, CodeIndex, Files, Grant, HostKind, Identity, IdentityMatch, Selection, Source, Who, glob};

/// Something wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A field of the resource, or the name of a source or repository.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Into<String>, message: impl ToString) -> Self {
        Self { field: field.into(), message: message.to_string() }
    }

    /// The same problem, with its field named from further out.
    pub fn within(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.field, self.message) }
    }
}

impl std::error::Error for Problem {}

impl CodeIndex {
    pub fn problems(&self) -> Vec<Problem> {
        let spec = &self.spec;
        let access = &spec.access;
        let mut problems = within_each("spec.sources", &spec.sources, |source| source.check(access));
        problems.extend(within_each("spec.access.grants", &access.grants, |grant| grant.check(access)));
        problems.extend(within_each("spec.access.deny", &access.deny, |who| who.check(access)));
        problems.extend(spec.files.hidden().err());
        if spec.files.max_size.bytes() > Files::LARGEST_MAX_SIZE {
            problems.push(Problem::new("spec.files.maxSize", "must be at most 64Mi"));
        }
        let bad_url = spec.server.url.as_ref().and_then(|url| url::Url::parse(url.as_str()).err());
        problems.extend(bad_url.map(|error| Problem::new("spec.server.url", error)));
        if spec.max_stale <= spec.interval {
            problems.push(Problem::new("spec.maxStale", "must be longer than interval"));
        }
        problems
    }
}

fn within_each<T>(list: &str, items: &[T], check: impl Fn(&T) -> Result<(), Problem>) -> Vec<Problem> {
    let problem = |(position, item)| Some(check(item).err()?.within(&format!("{list}[{position}]")));
    items.iter().enumerate().filter_map(problem).collect()
}

impl Source {
    /// A source that fails this is hidden. The problem's field is relative to the source.
    pub fn check(&self, access: &Access) -> Result<(), Problem> {
        if let Some((kind, url)) = self.host() {
            url::Url::parse(url).map_err(|error| Problem::new(format!("{kind}.url"), error))?;
            let path = url.trim_end_matches('/');
            let (endings, message) = match self.git {
                Some(_) => (&[".git"][..], "must be the address above the repositories; `repos` names them"),
                None => (
                    &[".git", "/api/v1", "/api/v3", "/api/v4"][..],
                    "must be the server's own address; `owners` and `include` choose repositories",
                ),
            };
            if endings.iter().any(|ending| path.ends_with(ending)) {
                return Err(Problem::new(format!("{kind}.url"), message));
            }
        }
        Selection::new(self)?;
        let Some(permissions) = &self.permissions else { return Ok(()) };
        let issuer = &permissions.identity.issuer;
        access.issuer(issuer).ok_or_else(|| unknown("permissions.identity.issuer", "issuers", issuer))?;
        if let Some((kind, _)) = self.host() {
            permissions.identity.check(kind).map_err(|problem| problem.within("permissions.identity"))?;
        }
        within_each("permissions.exempt", &permissions.exempt, |who| who.check(access)).pop().map_or(Ok(()), Err)
    }
}

impl Identity {
    /// Whether this kind of host can find an account this way.
    pub fn check(&self, host: HostKind) -> Result<(), Problem> {
        use IdentityMatch::{Email, ExternalId, Id, Username};

        let matches = self.matches.unwrap_or_default();
        let provider = self.provider.as_deref().unwrap_or_default();
        let (field, needed) = match (host, matches) {
            (HostKind::GitHub, Email) => ("matches", "externalId, id or username"),
            (HostKind::Gerrit, ExternalId) => ("matches", "id, username or email"),
            (HostKind::BitbucketCloud, ExternalId | Username) => ("matches", "id or email"),
            (HostKind::BitbucketDataCenter, ExternalId | Id) => ("matches", "username or email"),
            (HostKind::GitHub, ExternalId) if provider.is_empty() => {
                ("provider", "the organisation, or enterprises/<slug>, that has the single sign-on")
            }
            (HostKind::GitLab, ExternalId) if provider.is_empty() => ("provider", "a name such as openid_connect"),
            (HostKind::Gitea, ExternalId) if provider.parse::<std::num::NonZeroU64>().is_err() => {
                ("provider", "the id of the authentication source")
            }
            _ => return Ok(()),
        };
        Err(Problem::new(field, format!("for {host}, must be {needed}")))
    }
}

impl Grant {
    /// A grant that fails this grants nothing. The problem's field is relative to the grant.
    pub fn check(&self, access: &Access) -> Result<(), Problem> {
        self.to.check(access).map_err(|problem| problem.within("to"))?;
        let issuer = self.to.issuer.as_deref().and_then(|name| access.issuer(name));
        if issuer.is_some_and(|issuer| issuer.is_public()) && self.to.subject.is_none() && self.to.claims.is_empty() {
            return Err(Problem::new("to", "anyone can get a token from this issuer, so name a claim or a subject"));
        }
        for (list, patterns) in [("repos", &self.repos), ("except", &self.except)] {
            for (position, pattern) in patterns.iter().enumerate() {
                let problem = |message| Problem::new(format!("{list}[{position}]"), message);
                glob(pattern).map_err(|error| problem(format!("{pattern:?} is not a glob: {}", error.kind())))?;
                if pattern.contains("{claims.") && issuer.is_none() {
                    return Err(problem("only a grant to an issuer has claims".to_owned()));
                }
            }
        }
        Ok(())
    }
}

impl Who {
    fn check(&self, access: &Access) -> Result<(), Problem> {
        if let Some(name) = self.issuer.as_ref().filter(|name| access.issuer(name).is_none()) {
            return Err(unknown("issuer", "issuers", name));
        }
        if let Some(name) = self.token.as_ref().filter(|name| access.tokens.iter().all(|token| token.name != **name)) {
            return Err(unknown("token", "tokens", name));
        }
        let blank_subject = self.subject.as_deref().is_some_and(str::is_empty).then_some("subject");
        if let Some(field) = blank_subject.or(self.claims.values().any(String::is_empty).then_some("claims")) {
            return Err(Problem::new(field, "has no value; give one, or leave the key out to mean everyone"));
        }
        match &self.service_account {
            Some(account) if account.split('/').count() != 2 || account.split('/').any(str::is_empty) => {
                Err(Problem::new("serviceAccount", "must be namespace/name"))
            }
            _ => Ok(()),
        }
    }
}

fn unknown(field: &str, list: &str, name: &str) -> Problem {
    Problem::new(field, format!("spec.access.{list} has none named {name:?}"))
}

#[cfg(test)]
mod tests {
    use crate::example;

    fn fields_with_problems(spec: &str) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let head = "apiVersion: codeindex.dev/v1alpha1\nkind: CodeIndex\nmetadata: {name: a}";
        std::fs::write(&file, format!("{head}\nspec: {{{spec}}}")).unwrap();
        let index = crate::Manifest::load(&[file.path().into()]).unwrap().index;
        // A Job and a peer get the spec as it is written again.
        let again: crate::CodeIndex = serde_json::from_value(serde_json::to_value(&index).unwrap()).unwrap();
        assert_eq!(again.spec, index.spec);
        index.problems().into_iter().map(|problem| problem.field).collect()
    }

    #[test]
    fn a_condition_that_was_left_blank_does_not_mean_everyone() {
        for (condition, field) in [
            ("subject: ann", None),
            ("token: null", None),
            ("subject: ", Some("subject")),
            ("subject: ''", Some("subject")),
            ("claims: ", Some("claims")),
            ("claims: {}", Some("claims")),
            ("claims: {groups: }", Some("claims")),
            ("claims: {team: pay, groups: }", Some("claims")),
        ] {
            let issuers = "issuers: [{name: sso, url: 'https://sso.example', audiences: [a]}]";
            let grants = format!("grants: [{{to: {{issuer: sso, {condition}}}, repos: ['**']}}]");
            let found =
                fields_with_problems(&format!("sources: [{{name: a, github: {{}}}}], access: {{{issuers}, {grants}}}"));
            assert_eq!(found, Vec::from_iter(field.map(|it| format!("spec.access.grants[0].to.{it}"))), "{condition}");
        }
    }

    #[test]
    fn a_url_that_goes_too_far_is_named() {
        for (kind, url, is_sound) in [
            ("gitea", "https://git.example/", true),
            ("gitea", "https://git.example/acme/api.git", false),
            ("gitea", "https://git.example/api/v1/", false),
            ("github", "https://git.example/api/v3", false),
            ("gitlab", "https://git.example/api/v4", false),
            ("git", "https://git.example/sdk/", true),
            ("git", "https://git.example/sdk/core.git/", false),
        ] {
            let repos = if kind == "git" { ", repos: [core]" } else { "" };
            let found =
                fields_with_problems(&format!("sources: [{{name: a, {kind}: {{url: '{url}'{repos}}}}}], access: {{}}"));
            assert_eq!(found, Vec::from_iter((!is_sound).then(|| format!("spec.sources[0].{kind}.url"))), "{url}");
        }
    }

    #[test]
    fn every_problem_names_its_field() {
        let index = example(
            r#"
sources:
  - {name: good, github: {}}
  - {name: bad, github: {}, exclude: [ok, "a("]}
files: {exclude: ["[x"]}
access:
  issuers: [{name: ci, url: "https://token.actions.githubusercontent.com", audiences: [a]}]
  grants:
    - {to: {token: gone}, repos: ["**"]}
    - {to: {issuer: ci}, repos: ["**"]}
    - {to: {issuer: ci, subject: me}, repos: ["git/{claims.groups}/**"]}
    - {to: {serviceAccount: a/b}, repos: ["**"], except: ["{"]}
"#,
        );
        let problems = index.problems();
        let fields: Vec<_> = problems.iter().map(|problem| problem.field.as_str()).collect();
        let expected = [
            "spec.sources[1].exclude[1]",
            "spec.access.grants[0].to.token",
            "spec.access.grants[1].to",
            "spec.access.grants[3].except[0]",
            "spec.files.exclude[0]",
        ];
        assert_eq!(fields, expected);
        assert_eq!(problems[0].message, r#""a(" is not a regex: unclosed group"#);
    }
}
