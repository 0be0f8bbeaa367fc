use codeindex_crds::Size;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cell, Child, Kind, STORAGE};

impl Cell<'_> {
    /// `held` is the spec of the claim that exists, or null. A claim can neither shrink nor change its access modes.
    pub fn claim(&self, held: &Value) -> Child {
        let modes = held.get("accessModes").cloned().unwrap_or_else(|| json!(["ReadWriteOnce"]));
        let size = self.oversize(held).unwrap_or(self.index.spec.storage.size);
        let object = json!({"spec": {"accessModes": modes, "resources": {"requests": {"storage": size}}}});
        let id = self.id(Kind::PersistentVolumeClaim);
        // A retained claim never has an owner: removing one at deletion would race the garbage collector.
        if self.index.spec.storage.retain {
            self.ownerless_child(id, STORAGE, object)
        } else {
            self.child(id, STORAGE, object)
        }
    }

    /// The size of the claim that exists, if that is more than the spec asks.
    pub fn oversize(&self, held: &Value) -> Option<Size> {
        let size = Size::deserialize(&held["resources"]["requests"]["storage"]).ok();
        size.filter(|size| *size > self.index.spec.storage.size)
    }
}
