//! The API's times, whose library is of another major version than ours.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn from_api(time: &Time) -> Timestamp {
    Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

/// The API stores whole seconds; anything finer would look like a change on every reconcile.
pub fn to_api(time: Timestamp) -> Time {
    Time(k8s_openapi::jiff::Timestamp::from_second(time.as_second()).unwrap_or_default())
}
