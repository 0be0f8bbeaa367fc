use codeindex_crds::Size;
use serde_json::json;

use super::{Cell, Child, Kind, STORAGE};

impl Cell<'_> {
    /// A retained claim never has an owner: removing one at deletion would race the garbage collector.
    pub fn claim(&self, size: Size) -> Child {
        let id = self.id(Kind::PersistentVolumeClaim);
        let object = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}});
        if self.index.spec.storage.retain {
            self.ownerless_child(id, STORAGE, object)
        } else {
            self.child(id, STORAGE, object)
        }
    }
}
