use codeindex_crds::{Problem, Size};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cell, Child, Kind, STORAGE};

impl Cell<'_> {
    /// `held` is the spec of the claim that exists, or null. A claim can neither shrink nor change its class or modes.
    pub fn claim(&self, held: &Value) -> Child {
        let modes = held.get("accessModes").cloned().unwrap_or_else(|| json!(["ReadWriteOnce"]));
        let size = self.oversize(held).unwrap_or(self.index.spec.storage.size);
        let object = json!({"spec": {"accessModes": modes, "resources": {"requests": {"storage": size}}}});
        let id = self.id(Kind::PersistentVolumeClaim);
        // A retained claim never has an owner: removing one at deletion would race the garbage collector.
        let mut claim = if self.index.spec.storage.retain {
            self.ownerless_child(id, STORAGE, object)
        } else {
            self.child(id, STORAGE, object)
        };
        // Outside the revision, or learning of the default class would take a second apply.
        let asked = self.index.spec.storage.class_name.as_deref().filter(|_| held.is_null());
        if let Some(class) = held["storageClassName"].as_str().or(asked) {
            claim.object["spec"]["storageClassName"] = class.into();
        }
        claim
    }

    /// What the spec asks in vain of the claim that exists.
    pub fn claim_warnings(&self, held: &Value) -> impl Iterator<Item = Problem> {
        let cannot_shrink = |size| Problem::new("spec.storage.size", format!("the claim has {size} and cannot shrink"));
        let class = held["storageClassName"].as_str().unwrap_or_default();
        let differs =
            self.index.spec.storage.class_name.as_ref().is_some_and(|asked| !held.is_null() && asked != class);
        let other_class = format!("the adopted claim has the class {class:?}; delete it to get a new one");
        let other_class = differs.then(|| Problem::new("spec.storage.className", other_class));
        self.oversize(held).map(cannot_shrink).into_iter().chain(other_class)
    }

    /// The size of the claim that exists, if that is more than the spec asks.
    fn oversize(&self, held: &Value) -> Option<Size> {
        let size = Size::deserialize(&held["resources"]["requests"]["storage"]).ok();
        size.filter(|size| *size > self.index.spec.storage.size)
    }
}
