//! Schedules semantic layers, behind everything else.
//!
//! A layer starts only once its index is published: at once after a push or where an earlier layer makes it cheap,
//! and otherwise when the pass has ended. It runs on a thread of low priority, and takes none of the slots of updates.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::Duration,
};

use codeindex_crds::{Problem, Run};
use codeindex_volume::{Layer, RepoNumber};
use tokio::{sync::oneshot, task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::build::{BuildError, LayerBuilder, LayerError, Step};

/// Repositories being embedded at once. Each has one request in flight.
const VECTOR_SLOTS: usize = 4;
/// However short the interval, a run gets some segments done.
const LEAST_STAY: Duration = Duration::from_secs(60);

pub struct Layers {
    /// `None` if the spec turns them off.
    builder: Option<Arc<LayerBuilder>>,
    /// Waiting for the next publishing, and for the one under way.
    unpublished: Vec<Wish>,
    publishing: Vec<Wish>,
    words: VecDeque<Wish>,
    vectors: VecDeque<Wish>,
    running: HashMap<RepoNumber, Running>,
    pub tasks: JoinSet<LayerDone>,
    /// The model failed, so this run asks it nothing more.
    model_error: Option<String>,
    /// The model has worked, and errors on record have been cleared for it.
    is_model_proven: bool,
    /// Work was given up for the next pass to continue.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy)]
pub struct Wish {
    number: RepoNumber,
    /// Its index has just changed, so callers miss what they had.
    is_urgent: bool,
}

struct Running {
    step: Step,
    /// It is the words of what has just changed, which are not left for another run.
    is_quick: bool,
    cancel: CancellationToken,
}

pub struct LayerDone {
    wish: Wish,
    step: Step,
    result: Result<Layer, LayerError>,
}

impl Layers {
    pub fn new(builder: Option<LayerBuilder>) -> Self {
        Self {
            builder: builder.map(Arc::new),
            unpublished: Vec::new(),
            publishing: Vec::new(),
            words: VecDeque::new(),
            vectors: VecDeque::new(),
            running: HashMap::new(),
            tasks: JoinSet::new(),
            model_error: None,
            is_model_proven: false,
            is_cut_short: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        !(self.running.is_empty() && self.words.is_empty() && self.vectors.is_empty())
    }

    pub fn holds_run(&self) -> bool {
        !self.is_cut_short && (!self.vectors.is_empty() || self.running.values().any(|running| !running.is_quick))
    }

    /// Embedding may take hours, and its journal keeps what is done, so it gives way to the new words.
    pub fn index_changed(&mut self, number: RepoNumber) {
        self.unpublished.push(Wish { number, is_urgent: true });
        if let Some(Running { step: Step::Vectors, cancel, .. }) = self.running.get(&number) {
            cancel.cancel();
        }
    }

    pub fn publishing_began(&mut self) {
        self.publishing = mem::take(&mut self.unpublished);
    }

    fn running(&self, step: Step) -> usize {
        self.running.values().filter(|running| running.step == step).count()
    }

    fn queue(&mut self, step: Step) -> &mut VecDeque<Wish> {
        if step == Step::Words { &mut self.words } else { &mut self.vectors }
    }
}

impl Runner {
    /// When the pass has ended. Small repositories go first, which makes the most of them searchable soonest.
    pub(super) fn plan_layers(&mut self) {
        let mut repos: Vec<_> =
            self.catalog.repos.values().filter(|repo| self.next_step(repo.number).is_some()).collect();
        repos.sort_by_key(|repo| repo.index.as_ref().map(|index| index.stats.text_bytes));
        self.layers.unpublished.extend(repos.iter().map(|repo| Wish { number: repo.number, is_urgent: false }));
        self.outbox.is_dirty |= !repos.is_empty();
    }

    pub(super) fn queue_published_layers(&mut self) {
        let wishes = mem::take(&mut self.layers.publishing);
        let left = wishes.iter().filter(|wish| !wish.is_urgent).count();
        if left > 0 {
            let took = self.began.elapsed();
            tracing::info!(
                ?took,
                repos = left,
                "the text index is complete and published; building the semantic layer"
            );
        }
        wishes.into_iter().for_each(|wish| self.queue_layer(wish));
    }

    pub(super) fn start_layers(&mut self) {
        let stay_ends = self.leave_at.map(|at| at.max(self.began + LEAST_STAY)).filter(|_| self.request.is_scheduled);
        let is_stopping = self.is_stopping();
        if is_stopping || self.is_giving_way || stay_ends.is_some_and(|at| Instant::now() >= at) {
            let (layers, repos) = (&mut self.layers, &self.catalog.repos);
            let waiting = layers.words.len() + mem::take(&mut layers.vectors).len();
            layers.words.retain(|wish| {
                !is_stopping && wish.is_urgent && repos.get(&wish.number).is_some_and(|repo| repo.layer.is_some())
            });
            layers.is_cut_short |= waiting > layers.words.len();
            layers.running.values().filter(|it| is_stopping || !it.is_quick).for_each(|it| it.cancel.cancel());
        }
        for (step, slots) in [(Step::Words, self.workshop.builder.workers()), (Step::Vectors, VECTOR_SLOTS)] {
            loop {
                let running = self.layers.running(step);
                let has_slot = |wish: &mut Wish| running < slots + usize::from(wish.is_urgent);
                let Some(wish) = self.layers.queue(step).pop_front_if(has_slot) else { break };
                // What is running is looked at again when it ends.
                if self.next_step(wish.number) == Some(step) && !self.layers.running.contains_key(&wish.number) {
                    self.start_layer(wish, step);
                }
            }
        }
    }

    pub(super) fn record_layer(&mut self, LayerDone { wish, step, result }: LayerDone) {
        self.layers.running.remove(&wish.number);
        match result {
            Ok(layer) => {
                self.change_layer(wish.number, |own| *own = layer);
                self.queue_layer(wish);
            }
            Err(LayerError::Build(BuildError::Cancelled)) => self.queue_layer(wish),
            Err(LayerError::Model(error)) if !error.is_about_input() => {
                if self.layers.model_error.replace(error.to_string()).is_none() {
                    self.report_layer(Problem::new("spec.semantic.embeddings", error));
                }
                let waiting = mem::take(&mut self.layers.vectors);
                waiting.into_iter().chain([wish]).for_each(|wish| self.queue_layer(wish));
            }
            Err(error) => {
                self.change_layer(wish.number, |layer| layer.error = Some(error.to_string()));
                let name = self.catalog.repos.get(&wish.number).map(|repo| repo.name()).unwrap_or_default();
                let part = if step == Step::Words { "semantic layer" } else { "vectors" };
                self.report_layer(Problem::new(name, format!("cannot build its {part}: {error}")));
            }
        }
        if !self.layers.is_busy() && !wish.is_urgent && !self.layers.is_cut_short {
            tracing::info!(took = ?self.began.elapsed(), "done with the semantic layer");
        }
    }

    /// Troubles of earlier runs no longer describe what waits, once the model answers again.
    pub(super) fn note_working_model(&mut self) {
        let embedder = self.layers.builder.as_ref().and_then(|builder| builder.embedder.as_ref());
        let works = self.layers.model_error.is_none() && embedder.is_some_and(|embedder| embedder.has_answered());
        if works && !mem::replace(&mut self.layers.is_model_proven, true) {
            let waiting = self.layers.vectors.iter().map(|wish| wish.number).chain(self.layers.running.keys().copied());
            waiting.collect::<Vec<_>>().into_iter().for_each(|number| self.change_layer(number, |it| it.error = None));
        }
    }

    fn next_step(&self, number: RepoNumber) -> Option<Step> {
        self.layers.builder.as_ref()?.next_step(self.catalog.repos.get(&number)?)
    }

    fn queue_layer(&mut self, wish: Wish) {
        match (self.next_step(wish.number), self.layers.model_error.clone()) {
            (None, _) => {}
            (Some(Step::Vectors), Some(error)) => self.change_layer(wish.number, |layer| layer.error = Some(error)),
            (Some(step), _) if wish.is_urgent => self.layers.queue(step).push_front(wish),
            (Some(step), _) => self.layers.queue(step).push_back(wish),
        }
    }

    fn start_layer(&mut self, wish: Wish, step: Step) {
        let Some(builder) = self.layers.builder.clone() else { return };
        let (repo, cancel) = (self.catalog.repos[&wish.number].clone(), self.workshop.cancel.child_token());
        let is_quick = wish.is_urgent && step == Step::Words && repo.layer.is_some();
        self.layers.running.insert(wish.number, Running { step, is_quick, cancel: cancel.clone() });
        let (sender, done) = oneshot::channel();
        // A thread cannot raise its priority again, so it must not be one of the runtime's.
        let started = thread::Builder::new().name("layer".into()).spawn(move || {
            lower_priority();
            let built = catch_unwind(AssertUnwindSafe(|| builder.build(step, &repo, &cancel)));
            let _ = sender.send(built.unwrap_or_else(|_| Err(LayerError::Crashed("it crashed".into()))));
        });
        let unstarted = LayerError::Crashed(started.err().map(|error| error.to_string()).unwrap_or_default());
        self.layers.tasks.spawn(async move { LayerDone { wish, step, result: done.await.unwrap_or(Err(unstarted)) } });
    }

    fn change_layer(&mut self, number: RepoNumber, change: impl FnOnce(&mut Layer)) {
        if let Some(repo) = self.catalog.repos.get_mut(&number) {
            change(Arc::make_mut(repo).layer.get_or_insert_default());
            self.outbox.is_dirty = true;
        }
    }

    /// A push that got its text published has not failed, and is no reason for an early pass.
    fn report_layer(&mut self, problem: Problem) {
        tracing::error!("{problem}");
        self.outcome.failures.extend((self.request.run == Run::Pass).then_some(problem));
    }
}

/// Of this thread and the parsers that it starts. Elsewhere than on Linux it would be the whole process's.
fn lower_priority() {
    use rustix::process::{getpriority_process, setpriority_process};
    if cfg!(target_os = "linux") {
        let _ = getpriority_process(None).and_then(|own| setpriority_process(None, own + 10));
    }
}
