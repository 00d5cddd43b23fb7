//! Finds, caches and runs a layer's plan: the platform's plugin's, or our own kernel.

use std::sync::{Arc, OnceLock};

use cxx::UniquePtr;
use smallvec::SmallVec;

use crate::abi::Value;
use crate::context::Context;
use crate::element::DType;
use crate::error::{Result, bail};
use crate::ffi::dnn::{self as ffi, DnnKind, DnnOperands, DnnProblem};
use crate::memory::Span;
use crate::op::Builtin;
use crate::order::Access;
use crate::resource::{Tracked, Use};
use crate::stream::{Stream, Submission};
use crate::tuning::{Chosen, MAX_CANDIDATES, PlanCache, common_alignment};

/// A device's DNN plugin, if it has one, and its plans.
#[derive(Default)]
pub(crate) struct Plans {
    plugin: OnceLock<UniquePtr<ffi::Dnn>>,
    cache: PlanCache<DnnProblem, Plan>,
}

/// The algorithm after the plugin's last is our own kernel.
type Plan = Option<Tracked<UniquePtr<ffi::DnnPlan>>>;

impl Plans {
    pub(super) fn plugin(&self, context: &Context) -> Result<Option<&ffi::Dnn>> {
        if let Some(plugin) = self.plugin.get() {
            return Ok(plugin.as_ref());
        }
        let mut plugin = UniquePtr::null();
        if context.platform.plugins().iter().any(|kind| kind == "dnn") {
            // SAFETY: the executor is of that platform.
            plugin = context
                .result(unsafe { ffi::create_dnn(context.platform.name(), &context.executor) })?;
        }
        Ok(self.plugin.get_or_init(|| plugin).as_ref())
    }
}

/// A problem and its operands, as they are checked and collected.
pub(super) struct Layer<'a> {
    pub problem: DnnProblem,
    pub operands: DnnOperands,
    pub autotune: bool,
    uses: SmallVec<[Use<'a>; 8]>,
    output_len: usize,
}

/// The elements of a shape. It saturates, since no buffer is that long.
pub(super) fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |len, &size| len.saturating_mul(size))
}

impl<'a> Layer<'a> {
    pub fn new(kind: DnnKind, dtype: DType) -> Self {
        let problem = DnnProblem {
            kind,
            dtype: dtype as u8,
            alignment: 0,
            window: Default::default(),
            images: Default::default(),
            attention: Default::default(),
            rows: 0,
            columns: 0,
            constant: 0,
            activation: 0,
            has_bias: false,
            has_residual: false,
            has_sum: false,
            tf32: false,
        };
        Self {
            problem,
            operands: DnnOperands::default(),
            autotune: false,
            uses: SmallVec::new(),
            output_len: 0,
        }
    }

    /// Returns the operand's address.
    pub fn hold(&mut self, span: Span<'a>, access: Access) -> usize {
        self.uses.push(Use {
            resource: span.resource,
            access,
        });
        span.address
    }

    /// The same, for an operand that must have exactly this shape's elements.
    pub fn operand(
        &mut self,
        name: &str,
        span: Span<'a>,
        shape: &[usize],
        access: Access,
    ) -> Result<usize> {
        check_shape(name, span.len, shape)?;
        Ok(self.hold(span, access))
    }

    pub fn output(&mut self, span: Span<'a>, shape: &[usize]) -> Result<()> {
        self.operands.y = self.operand("the output", span, shape, Access::Write)?;
        self.output_len = span.len;
        Ok(())
    }

    /// # Safety
    /// The operands are those that the problem describes, and have all been added.
    pub unsafe fn run(mut self, stream: &Stream) -> Result<()> {
        let mut submission = stream.submit(&mut self.uses)?;
        if self.output_len == 0 {
            return Ok(());
        }
        let DnnOperands {
            x,
            weights,
            bias,
            residual,
            keys,
            values,
            y,
            ..
        } = self.operands;
        self.problem.alignment = common_alignment(&[x, weights, bias, residual, keys, values, y]);
        // SAFETY: as the caller vouches, and the submission holds the operands.
        unsafe {
            let chosen = self.choose(&mut submission)?;
            run_algorithm(
                &mut submission,
                &chosen.plan,
                chosen.algorithm,
                &self.problem,
                self.operands,
            )
        }
    }

    unsafe fn choose(&self, submission: &mut Submission<'_>) -> Result<Arc<Chosen<Plan>>> {
        let (plans, context, problem) =
            (&submission.device.dnn, submission.context(), &self.problem);
        if let Some(chosen) = plans.cache.get(problem, self.autotune) {
            return Ok(chosen);
        }
        let Some(plugin) = plans.plugin(context)? else {
            return Ok(plans.cache.insert(*problem, None, Some(0)));
        };
        let native =
            context.result(plugin.plan(problem, if self.autotune { MAX_CANDIDATES } else { 1 }))?;
        let plan = (!native.is_null()).then(|| Tracked::new(context, native));
        if !self.autotune {
            return Ok(plans.cache.insert(*problem, plan, None));
        }
        // On the host our kernels are only emulated, and a plugin's packed weights are not theirs.
        let is_own_a_rival = plan.is_none() || !context.description.uses_host_memory;
        let count =
            plan.as_ref().map_or(0, |plan| plan.algorithm_count()) + usize::from(is_own_a_rival);
        let bytes = self.output_len * DType::ALL[usize::from(problem.dtype)].size();
        // The trials must not touch `sum`, which is also an input.
        let halves = 1 + usize::from(problem.has_sum);
        let half = bytes.next_multiple_of(256);
        let best = submission.best_algorithm(
            &plugin.version(),
            problem,
            count,
            halves * half,
            |submission, algorithm, y| {
                let sum = if problem.has_sum { y + half } else { 0 };
                // SAFETY: as `run`'s caller vouches, and the new outputs are as large as the old.
                unsafe {
                    run_algorithm(
                        submission,
                        &plan,
                        algorithm,
                        problem,
                        DnnOperands {
                            y,
                            sum,
                            ..self.operands
                        },
                    )
                }
            },
        )?;
        Ok(plans.cache.insert(*problem, plan, Some(best)))
    }
}

pub(super) fn check_shape(name: &str, len: usize, shape: &[usize]) -> Result<()> {
    if len != elements(shape) {
        bail!(
            InvalidArgument,
            "{name} should be {shape:?}, but has {len} elements"
        );
    }
    Ok(())
}

/// # Safety
/// The plan is for the problem, and the submission holds operands that suit it.
unsafe fn run_algorithm(
    submission: &mut Submission<'_>,
    plan: &Plan,
    algorithm: usize,
    problem: &DnnProblem,
    mut operands: DnnOperands,
) -> Result<()> {
    let Some(plan) = plan
        .as_ref()
        .filter(|plan| algorithm < plan.algorithm_count())
    else {
        let kernel = match problem.kind {
            DnnKind::Convolution => Builtin::Convolution,
            DnnKind::MaxPool | DnnKind::AveragePool => Builtin::Pool,
            DnnKind::Softmax => Builtin::Softmax,
            DnnKind::Attention => Builtin::Attention,
            _ => Builtin::Norm,
        };
        let addresses = [
            std::ptr::from_ref(problem) as usize,
            &raw const operands as usize,
        ];
        // SAFETY: as the caller vouches, and those are the op's parameters.
        return unsafe { submission.run_builtin(kernel, &addresses.each_ref().map(Value::scalar)) };
    };
    // A library may compile code for a plan, and unload it with the plan.
    submission.claim(Use::read(&plan.resource))?;
    // SAFETY: as the caller vouches, and the submission holds the workspace.
    unsafe {
        operands.workspace = submission.workspace(plan.workspace_bytes(algorithm))?;
        submission.queue(|native| plan.run(native, algorithm, &operands))
    }
}
