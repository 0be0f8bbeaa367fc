//! A GitHub App, which has a separate token for each account that installed it.

use std::collections::BTreeMap;

use octocrab::auth::AppAuth;
use octocrab::models::AppId;
use octocrab::{AuthState, EncodingKey};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::session::Session;
use crate::api::{Call, Caller, Client, paging};
use crate::credential::Keys;
use crate::error::Result;

/// The keys `appId` and `privateKey`.
pub(super) struct AppKeys {
    id: u64,
    pem: SecretString,
}

impl AppKeys {
    /// `None` if the Secret is not an App's.
    pub fn read(keys: &Keys) -> Result<Option<Self>> {
        let Some(id) = keys.optional("appId")? else { return Ok(None) };
        let id = id.expose_secret().parse().map_err(|_| keys.unusable("appId", "is not the App's numeric id"))?;
        Ok(Some(Self { id, pem: keys.required("privateKey")? }))
    }
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    account: Option<Account>,
    suspended_at: Option<String>,
    permissions: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Account {
    /// An enterprise has none.
    login: Option<String>,
}

#[derive(Clone)]
pub(super) struct Installed {
    id: u64,
    pub session: Session,
    pub reads_code: bool,
}

pub(super) struct App {
    keys: AppKeys,
    session: Session,
    /// By the account's login in lower case.
    pub installations: BTreeMap<String, Installed>,
}

impl App {
    pub fn new(client: &Client, secret: &Keys, keys: AppKeys) -> Result<Self> {
        let key = EncodingKey::from_rsa_pem(keys.pem.expose_secret().as_bytes())
            .map_err(|_| secret.unusable("privateKey", "is not an RSA key in PEM"))?;
        let session = Session::new(client, AuthState::App(AppAuth { app_id: AppId(keys.id), key }));
        Ok(Self { keys, session, installations: BTreeMap::new() })
    }

    pub fn has_keys(&self, keys: &AppKeys) -> bool {
        self.keys.id == keys.id && self.keys.pem.expose_secret() == keys.pem.expose_secret()
    }

    /// The login of the account that registered it, in lower case. `None` for an enterprise, outside which nobody can
    /// install it. It is not kept, since an App can be transferred.
    pub async fn owner(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Registration {
            owner: Account,
        }
        let found =
            self.session.json::<Registration>(Call::get("/app")).await.map_err(crate::Error::for_whole_source)?;
        Ok(found.owner.login.map(|login| login.to_lowercase()))
    }

    /// Asks where the App is installed now, keeping the tokens of installations that are still there.
    pub async fn refresh(&mut self) -> Result<()> {
        let call = Call::get("/app/installations?per_page=100");
        let found = paging::all::<Installation>(&self.session, call, paging::array).await;
        let mut installations = BTreeMap::new();
        for Installation { id, account, suspended_at, permissions } in found.map_err(crate::Error::for_whole_source)? {
            let Some(login) = account.and_then(|account| account.login).filter(|_| suspended_at.is_none()) else {
                continue;
            };
            let login = login.to_lowercase();
            let reads_code = permissions.is_some_and(|permissions| permissions.contains_key("contents"));
            let session = match self.installations.get(&login) {
                Some(known) if known.id == id && known.reads_code == reads_code => known.session.clone(),
                _ => self.session.installation(id)?,
            };
            installations.insert(login, Installed { id, session, reads_code });
        }
        self.installations = installations;
        Ok(())
    }
}
