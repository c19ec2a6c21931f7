//! cvc5, as a child process that is ended when this is dropped or its time is up. Only 1.0.3 has been tested.

use std::time::Duration;

use cedar_policy::EvalResult;
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::term::TermVar;
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::type_abbrevs::ExtType;
use cedar_policy_symcc::{CedarSymCompiler, Env};
use jiff::Timestamp;
use serde_json::json;
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

use super::model::atoms::{Compiler, slot_name};
use super::model::formula::{FALSE, Term, all};
use super::model::unknowns::{self, Solution, Unknowns};
use crate::value::{Number, Value};

/// The shipped rules need a small fraction of a second.
const ONE_QUESTION: Duration = Duration::from_secs(20);

pub struct Solver {
    program: std::ffi::OsString,
    /// `None` after a failure, until the next question.
    process: Option<CedarSymCompiler<LocalSolver>>,
    compiler: Compiler,
    deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    #[error(
        "this needs the solver cvc5, and `{0}` cannot be run. Install it with `apt-get install cvc5`, or from \
         https://github.com/cvc5/cvc5/releases. Then put it on the PATH, or give its path in the variable CVC5"
    )]
    Missing(String),
    #[error("the solver ran out of time")]
    OutOfTime,
    #[error("the solver gave no answer: {0}")]
    Failed(String),
}

impl Solver {
    /// Runs `$CVC5`, or else `cvc5`, for at most `limit` in all.
    pub async fn start(limit: Duration) -> Result<Self, SolverError> {
        let program = std::env::var_os("CVC5").filter(|path| !path.is_empty()).unwrap_or_else(|| "cvc5".into());
        let deadline = Instant::now() + limit.min(Duration::from_hours(24));
        let mut solver = Self { program, process: None, compiler: Compiler::default(), deadline };
        // Whatever says `unsat` to everything would prove anything.
        let anything = Term::Var(TermVar { id: "anything".into(), ty: TermType::Bool });
        match solver.is_possible(&Unknowns::default(), &anything).await? {
            true => Ok(solver),
            false => Err(SolverError::Failed("it gets the simplest question wrong".to_owned())),
        }
    }

    pub fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub async fn is_possible(&mut self, unknowns: &Unknowns, goal: &Term) -> Result<bool, SolverError> {
        Ok(self.ask(unknowns, goal, None).await?.is_some())
    }

    /// Values for which the goal holds, and then whether each of `watched` does.
    pub async fn solve(
        &mut self,
        unknowns: &Unknowns,
        goal: &Term,
        watched: &[Term],
    ) -> Result<Option<(Solution, Vec<bool>)>, SolverError> {
        let terms = unknowns.variables.values().map(|variable| unknowns::plain(&variable.term));
        let Some(found) = self.ask(unknowns, goal, Some(terms.chain(watched.to_vec()).collect())).await? else {
            return Ok(None);
        };
        let context = found.as_ref().and_then(|found| found.request.context());
        let mut results = (1..).map(|at| context?.get(&slot_name(at)));
        let values = unknowns.variables.iter().zip(&mut results);
        let solution = values.map(|((unknown, variable), it)| (unknown.clone(), value(&variable.term.type_of(), it)));
        let solution = solution.collect();
        Ok(Some((solution, results.take(watched.len()).map(|it| it == Some(EvalResult::Bool(true))).collect())))
    }

    /// `None` if nothing satisfies the goal. The symbolic compiler gives values only as a request, so `wanted` are
    /// made part of one's context.
    async fn ask(
        &mut self,
        unknowns: &Unknowns,
        goal: &Term,
        wanted: Option<Vec<Term>>,
    ) -> Result<Option<Option<Env>>, SolverError> {
        if *goal == FALSE {
            return Ok(None);
        }
        let now = Instant::now();
        let left = self.deadline.checked_duration_since(now).ok_or(SolverError::OutOfTime)?;
        let is_solved = wanted.is_some();
        let slots = [all([goal, &unknowns.axioms()])].into_iter().chain(wanted.into_iter().flatten()).collect();
        let policy =
            self.compiler.policy(&format!("context.{}", slot_name(0)), vec![json!({ "type": "Boolean" })], slots);
        let policy = policy.ok_or_else(|| SolverError::Failed("the question does not compile".to_owned()))?;
        let mut process = self.process.take().map_or_else(|| self.spawn(left), Ok)?;
        let answer = async {
            if is_solved {
                process.check_never_matches_with_counterexample_opt(&policy).await.map(|found| found.map(Some))
            } else {
                process.check_never_matches_opt(&policy).await.map(|never| (!never).then_some(None))
            }
        };
        let error = match timeout_at(now + left.min(ONE_QUESTION), answer).await {
            Ok(Ok(answer)) => {
                self.process = Some(process);
                return Ok(answer);
            }
            Ok(Err(error)) => SolverError::Failed(crate::text::clipped(&error.to_string(), 200).into_owned()),
            Err(_) => SolverError::OutOfTime,
        };
        // It may have ended by itself.
        let _ = process.solver_mut().clean_up().await;
        Err(error)
    }

    /// It has a limit of its own too, in case this process is killed.
    fn spawn(&self, left: Duration) -> Result<CedarSymCompiler<LocalSolver>, SolverError> {
        let mut command = Command::new(&self.program);
        // Without `--strings-exp`, version 1.0 refuses some patterns.
        let limit = format!("--tlimit={}", left.as_millis() + 5000);
        command.args(["--lang", "smt", "--strings-exp", &limit]).kill_on_drop(true);
        let process = LocalSolver::from_command(&mut command).ok().and_then(|it| CedarSymCompiler::new(it).ok());
        process.ok_or_else(|| SolverError::Missing(self.program.to_string_lossy().into_owned()))
    }
}

/// As a call's parameter would have it. A duration is in milliseconds.
fn value(kind: &TermType, result: Option<EvalResult>) -> Value {
    match (kind, result) {
        (TermType::Ext { xty: ExtType::Decimal }, Some(EvalResult::Long(parts))) => {
            format!("{parts}e-4").parse().ok().and_then(Number::from_f64).into()
        }
        (TermType::Ext { xty: ExtType::DateTime }, Some(EvalResult::Long(millis))) => {
            Timestamp::from_millisecond(millis).ok().map(|time| time.to_string()).into()
        }
        (TermType::Set { ty }, Some(EvalResult::Set(items))) => {
            items.iter().map(|item| value(ty, Some(item.clone()))).collect()
        }
        (_, Some(EvalResult::Bool(holds))) => holds.into(),
        (_, Some(EvalResult::Long(number))) => number.into(),
        (_, Some(EvalResult::String(text))) => text.into(),
        _ => Value::Null,
    }
}
