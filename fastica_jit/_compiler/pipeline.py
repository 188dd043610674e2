"""Numba's compiler, with short lists of its own passes and of LLVM's.

Our loops come vectorised, and each function stands alone. So the others would find nothing to do.
"""

import copy
import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.runtime import rtsys

from .entry import emit_entry

_STEPS = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""We have no closures, generators, `with` blocks or array expressions to compile."""


@contextmanager
def only_young_garbage() -> Iterator[None]:
    """Compiling makes millions of objects. Python would go through all that it has, again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.collect(0)
    finally:
        if was_enabled:
            gc.enable()


class LeanCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *others: Any) -> None:
        library = _LeanLibrary(target_context.codegen(), "fastica_jit")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *others)
        context = self.state.targetctx = copy.copy(self.state.targetctx)
        context.create_cpython_wrapper = functools.partial(emit_entry, context)

    def define_pipelines(self) -> list[PassManager]:
        pipeline = PassManager("nopython")
        for step in _STEPS:
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]


class _LeanLibrary(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # Numba's runtime is loaded already, and is called by name
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_borrowed = function.linkage == llvmlite.binding.Linkage.linkonce_odr  # such as Numba's `min`
            if is_borrowed and b"noinline" not in b" ".join(function.attributes):
                function.add_function_attribute("alwaysinline")
        passes = llvmlite.binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.add_global_dead_code_eliminate_pass()
        options = llvmlite.binding.create_pipeline_tuning_options()
        passes.run(self._final_module, llvmlite.binding.create_pass_builder(self._codegen._tm, options))
