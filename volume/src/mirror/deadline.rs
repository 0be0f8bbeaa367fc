//! When blocking work must stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{MirrorError, Result};

/// Passes at an instant, or once any clone is cancelled.
#[derive(Debug, Clone)]
pub struct Deadline {
    at: Instant,
    cancelled: Arc<AtomicBool>,
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, cancelled: Arc::default() }
    }

    pub fn at(&self) -> Instant {
        self.at
    }

    /// For a future to hold, so that dropping it stops the work that it began on other threads.
    #[must_use]
    pub fn cancel_on_drop(&self) -> impl Send + use<> {
        struct Guard(Arc<AtomicBool>);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        Guard(self.cancelled.clone())
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) || Instant::now() >= self.at {
            return Err(MirrorError::TimedOut);
        }
        Ok(())
    }
}
