use std::{collections::BTreeMap, fs, io, path::PathBuf, sync::Arc};

use reqwest::Certificate;
use secrecy::{ExposeSecret, SecretString};

use crate::SecretRef;

type Keys = BTreeMap<String, SecretString>;

/// Where the Secrets that a spec names are found. Each read gets the current value.
#[derive(Clone, Debug)]
pub enum Secrets {
    /// A pod's mounts: `<folder>/<secret>/<key>`.
    Mounted(PathBuf),
    /// Given beside the CodeIndex in files. Clones share the values, so a reread reaches work that is under way.
    Inline(Arc<parking_lot::RwLock<BTreeMap<String, Keys>>>),
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("Secret {name:?} is missing")]
    Missing { name: String },
    #[error("Secret {name:?} has no key {key:?}, or it is empty")]
    MissingKey { name: String, key: String },
    #[error("key {:?} of Secret {name:?} is not a PEM certificate", Secrets::CA_KEY)]
    NoCertificate { name: String },
    #[error("cannot read key {key:?} of Secret {name:?}: {cause}")]
    Read { name: String, key: String, cause: io::Error },
}

impl Secrets {
    pub const CA_KEY: &str = "ca.crt";

    /// Secrets from `(secret, key, value)` triples.
    pub fn inline<'a>(values: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>) -> Self {
        let mut secrets = BTreeMap::<String, Keys>::new();
        for (name, key, value) in values {
            secrets.entry(name.to_owned()).or_default().insert(key.to_owned(), value.into());
        }
        Self::Inline(Arc::new(secrets.into()))
    }

    /// Gives this and all its clones the values of `newer`.
    pub fn follow(&self, newer: &Self) {
        if let (Self::Inline(ours), Self::Inline(theirs)) = (self, newer) {
            let values = theirs.read().clone();
            *ours.write() = values;
        }
    }

    /// The value without the white space and byte-order mark that editors and `echo` put around it.
    pub fn read(&self, secret: &SecretRef, key: &str) -> Result<SecretString, SecretError> {
        self.read_optional(secret, key)?
            .ok_or_else(|| SecretError::MissingKey { name: secret.name.clone(), key: key.to_owned() })
    }

    /// A private CA's certificates, of which there is at least one.
    pub fn certificates(&self, secret: &SecretRef) -> Result<Vec<Certificate>, SecretError> {
        let found = Certificate::from_pem_bundle(self.read(secret, Self::CA_KEY)?.expose_secret().as_bytes()).ok();
        found.filter(|found| !found.is_empty()).ok_or_else(|| SecretError::NoCertificate { name: secret.name.clone() })
    }

    /// The `token` before the current one, which is accepted until its rotation is over.
    pub fn previous(&self, secret: &SecretRef) -> Option<SecretString> {
        self.read_optional(secret, "previous").ok().flatten()
    }

    /// Like [`read`](Self::read), for a key that the Secret need not have. The Secret itself must exist.
    pub fn read_optional(&self, secret: &SecretRef, key: &str) -> Result<Option<SecretString>, SecretError> {
        let missing = || SecretError::Missing { name: secret.name.clone() };
        let value = match self {
            Self::Inline(secrets) => secrets.read().get(&secret.name).ok_or_else(missing)?.get(key).cloned(),
            Self::Mounted(folder) => {
                let folder = folder.join(&secret.name);
                match fs::read(folder.join(key)) {
                    Ok(bytes) => Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into()),
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                        // The kubelet mounts a missing Secret as a folder with only its own dotted entries.
                        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
                        let has_keys = entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".."));
                        if has_keys { None } else { return Err(missing()) }
                    }
                    Err(cause) => {
                        return Err(SecretError::Read { name: secret.name.clone(), key: key.to_owned(), cause });
                    }
                }
            }
        };
        let trimmed = value.as_ref().map(|value| value.expose_secret().trim_start_matches('\u{feff}').trim());
        Ok(trimmed.filter(|value| !value.is_empty()).map(SecretString::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mounted_values_are_trimmed_and_absences_named() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("absent/..data")).unwrap();
        fs::create_dir(folder.path().join("reader")).unwrap();
        fs::write(folder.path().join("reader/token"), "abc\r\n").unwrap();
        let secrets = Secrets::Mounted(folder.path().into());
        let read = |name: &str, key| secrets.read(&SecretRef { name: name.into() }, key);

        assert_eq!(read("reader", "token").unwrap().expose_secret(), "abc");
        assert!(matches!(read("reader", "username"), Err(SecretError::MissingKey { .. })));
        assert_eq!(read("absent", "token").unwrap_err().to_string(), r#"Secret "absent" is missing"#);
    }
}
