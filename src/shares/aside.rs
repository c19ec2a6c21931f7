//! Parsing or screening megabytes takes tens of milliseconds. Such a call moves off the threads that serve the others.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::sync::{Notify, Semaphore};

thread_local! {
    /// Set by the future that is being polled, for the `may_step_aside` around it.
    static ASKED: Cell<Option<Arc<Semaphore>>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Woken(Notify);

/// Runs `work` in place until it calls [`step_aside`], and from then on in the blocking pool, where it has a thread
/// only while it computes. `None` if the runtime is ending.
pub async fn may_step_aside<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let mut work = Box::pin(work);
    let in_place = poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(done) => Poll::Ready(Ok(done)),
        Poll::Pending => ASKED.take().map_or(Poll::Pending, |turns| Poll::Ready(Err(turns))),
    });
    let turns = match in_place.await {
        Ok(done) => return Some(done),
        Err(turns) => turns,
    };
    let woken = Arc::new(Woken::default());
    loop {
        let (turn, waker) = (turns.clone().acquire_owned().await.ok()?, Waker::from(woken.clone()));
        let polling = tokio::task::spawn_blocking(move || {
            let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
            drop((turn, ASKED.take()));
            (polled, work)
        });
        match polling.await.ok()? {
            (Poll::Ready(done), _) => return Some(done),
            (Poll::Pending, unfinished) => work = unfinished,
        }
        woken.0.notified().await;
    }
}

/// What follows computes only while it has one of `turns`.
pub async fn step_aside(turns: &Arc<Semaphore>) {
    let mut turns = Some(turns.clone());
    poll_fn(|cx| {
        let Some(turns) = turns.take() else { return Poll::Ready(()) };
        ASKED.set(Some(turns));
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn work_that_has_stepped_aside_leaves_the_only_thread_to_others() {
        let (say, hear) = std::sync::mpsc::channel();
        let (began, has_begun) = tokio::sync::oneshot::channel();
        let work = may_step_aside(async move {
            step_aside(&Arc::new(Semaphore::new(1))).await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            began.send(()).unwrap();
            hear.recv_timeout(Duration::from_secs(30))
        });
        let (heard, _) = tokio::join!(work, async { say.send(has_begun.await.is_ok()) });
        assert_eq!(heard, Some(Ok(true)));
    }
}
