//! One piece of work for the writer, and the future of its result.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::store::error::StoreError;
use crate::store::state::tx::Tx;

/// Resolves once the work is durable.
pub struct Commit<T>(oneshot::Receiver<Result<T, StoreError>>);

pub enum WriteJob {
    Append(Vec<u8>, oneshot::Sender<Result<(), StoreError>>),
    Transact(Box<dyn Transaction>),
}

pub trait Transaction: Send {
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<(), StoreError>;

    fn finish(self: Box<Self>, committed: Result<(), StoreError>);
}

struct Work<F, T> {
    work: Option<F>,
    result: Option<Result<T, StoreError>>,
    reply: oneshot::Sender<Result<T, StoreError>>,
}

impl WriteJob {
    pub fn append(object: Vec<u8>) -> (Self, Commit<()>) {
        let (reply, commit) = oneshot::channel();
        (Self::Append(object, reply), Commit(commit))
    }

    pub fn transact<T: Send + 'static>(
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> (Self, Commit<T>) {
        let (reply, commit) = oneshot::channel();
        (Self::Transact(Box::new(Work { work: Some(work), result: None, reply })), Commit(commit))
    }

    /// An error fails the whole group.
    pub fn run(&mut self, tx: &mut Tx<'_>) -> Result<(), StoreError> {
        match self {
            Self::Append(object, _) => tx.chain.push(object),
            Self::Transact(work) => work.run(tx)?,
        }
        Ok(())
    }

    pub fn finish(self, committed: Result<(), StoreError>) {
        match self {
            Self::Append(_, reply) => drop(reply.send(committed)),
            Self::Transact(work) => work.finish(committed),
        }
    }
}

impl<T: Send, F: FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send> Transaction for Work<F, T> {
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<(), StoreError> {
        self.result = self.work.take().map(|work| tx.all_or_nothing(work));
        match &self.result {
            Some(Err(error)) if !matches!(error, StoreError::BadRow { .. }) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn finish(self: Box<Self>, committed: Result<(), StoreError>) {
        drop(self.reply.send(committed.and(self.result.unwrap_or(Err(StoreError::Closed)))));
    }
}

impl<T> Future for Commit<T> {
    type Output = Result<T, StoreError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|reply| reply.unwrap_or(Err(StoreError::Closed)))
    }
}
