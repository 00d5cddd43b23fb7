//! Finds, caches and runs the platform's plan for a product.

use std::sync::{Arc, OnceLock};

use cxx::UniquePtr;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::gemm::{Activation, Product};
use crate::abi::Value;
use crate::context::Context;
use crate::error::{Result, bail};
use crate::ffi::{self, GemmOperands, GemmProblem};
use crate::op::Builtin;
use crate::stream::Submission;

/// A service whose shapes never repeat must not grow without bound.
const MAX_UNTUNED_PLANS: usize = 4096;
const MAX_TUNING_CANDIDATES: usize = 16;
const IDENTITY: u8 = Activation::Identity as u8;

/// A device's BLAS plugin and plans.
#[derive(Default)]
pub(crate) struct Plans {
    plugin: OnceLock<UniquePtr<ffi::Blas>>,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    plans: FxHashMap<GemmProblem, Arc<Plan>>,
    added_since_clearing: usize,
}

pub(super) struct Plan {
    pub native: UniquePtr<ffi::GemmPlan>,
    /// The part of the problem that `native` does.
    fused: GemmProblem,
    pub algorithm: usize,
    is_tuned: bool,
}

impl Plans {
    fn plugin(&self, context: &Context) -> Result<&ffi::Blas> {
        if let Some(plugin) = self.plugin.get() {
            return Ok(plugin);
        }
        // SAFETY: the executor is of that platform.
        let plugin = context
            .result(unsafe { ffi::create_blas(context.platform.name(), &context.executor) })?;
        Ok(self.plugin.get_or_init(|| plugin))
    }

    /// Fuses as much of the epilogue as the library can.
    fn create(
        &self,
        context: &Context,
        problem: &GemmProblem,
        max_algorithms: usize,
    ) -> Result<Plan> {
        let unactivated = GemmProblem {
            activation: IDENTITY,
            ..*problem
        };
        for fused in [
            *problem,
            unactivated,
            GemmProblem {
                has_bias: false,
                ..unactivated
            },
        ] {
            let native = context.result(self.plugin(context)?.plan(&fused, max_algorithms))?;
            if !native.is_null() {
                return Ok(Plan {
                    native,
                    fused,
                    algorithm: 0,
                    is_tuned: false,
                });
            }
        }
        let GemmProblem { m, n, k, batch, .. } = problem;
        bail!(
            Unsupported,
            "{}'s BLAS has no algorithm for m = {m}, n = {n}, k = {k}, batch = {batch}",
            context.name
        )
    }

    fn insert(&self, problem: GemmProblem, plan: Plan) -> Arc<Plan> {
        let (plan, mut cache) = (Arc::new(plan), self.cache.write());
        cache.added_since_clearing += 1;
        if cache.added_since_clearing > MAX_UNTUNED_PLANS {
            cache.plans.retain(|_, plan| plan.is_tuned);
            cache.added_since_clearing = 0;
        }
        let entry = cache
            .plans
            .entry(problem)
            .or_insert_with(|| Arc::clone(&plan));
        if plan.is_tuned {
            *entry = plan;
        }
        Arc::clone(entry)
    }
}

impl Submission<'_> {
    /// # Safety
    /// This submission holds the operands that `product` was resolved from.
    pub unsafe fn gemm(&mut self, product: &Product) -> Result<()> {
        let Product {
            problem,
            operands,
            c_extent,
            ..
        } = product;
        if *c_extent == 0 {
            return Ok(());
        }
        // SAFETY: as the caller vouches, for all three calls.
        unsafe {
            // Libraries differ on these, so they never see them.
            if problem.k == 0 || operands.alpha == 0.0 {
                return self.epilogue(product, operands.beta, problem.has_bias);
            }
            let plan = self.plan(product)?;
            self.run_plan(&plan, plan.algorithm, operands)?;
            let is_bias_left = problem.has_bias && !plan.fused.has_bias;
            if is_bias_left || plan.fused.activation != problem.activation {
                self.epilogue(product, 1.0, is_bias_left)?;
            }
        }
        Ok(())
    }

    unsafe fn plan(&mut self, product: &Product) -> Result<Arc<Plan>> {
        let (plans, problem) = (&self.device.plans, &product.problem);
        let cached = plans.cache.read().plans.get(problem).cloned();
        if let Some(plan) = cached.filter(|plan| plan.is_tuned || !product.autotune) {
            return Ok(plan);
        }
        if !product.autotune {
            return Ok(plans.insert(*problem, plans.create(self.context(), problem, 1)?));
        }
        self.refuse_capture("the tuning of a product")?;
        let plan = plans.create(self.context(), problem, MAX_TUNING_CANDIDATES)?;
        // SAFETY: as `gemm`'s caller vouches.
        let algorithm = unsafe { self.fastest_algorithm(&plan, product) }?;
        Ok(plans.insert(
            *problem,
            Plan {
                algorithm,
                is_tuned: true,
                ..plan
            },
        ))
    }

    /// # Safety
    /// `algorithm` is one of the plan's, and this submission holds operands that suit it.
    pub(super) unsafe fn run_plan(
        &mut self,
        plan: &Plan,
        algorithm: usize,
        operands: &GemmOperands,
    ) -> Result<()> {
        // SAFETY: as the caller vouches.
        let workspace_bytes = unsafe { plan.native.workspace_bytes(algorithm) };
        let operands = GemmOperands {
            workspace: self.workspace(workspace_bytes)?,
            bias: if plan.fused.has_bias {
                operands.bias
            } else {
                0
            },
            ..*operands
        };
        // SAFETY: as the caller vouches, and the submission holds the workspace.
        self.queue(|native| unsafe { plan.native.run(native, algorithm, &operands) })
    }

    /// Queues `C = activation(beta * C + bias)`.
    unsafe fn epilogue(&mut self, product: &Product, beta: f64, with_bias: bool) -> Result<()> {
        let Product {
            problem,
            operands,
            c_extent,
            ..
        } = product;
        let values = [
            Value::plain(operands.c, *c_extent, problem.dtype),
            if with_bias {
                Value::plain(operands.bias, problem.n, problem.dtype)
            } else {
                Value::ABSENT
            },
            Value::scalar(&problem.m),
            Value::scalar(&problem.n),
            Value::scalar(&problem.batch),
            Value::scalar(&problem.leading[2]),
            Value::scalar(&problem.stride[2]),
            Value::scalar(&beta),
            Value::scalar(&problem.activation),
        ];
        // SAFETY: these are the op's parameters, and `gemm`'s caller vouches for the memory.
        unsafe { self.run_builtin(Builtin::GemmEpilogue, &values) }
    }
}
