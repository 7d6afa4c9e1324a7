"""The Numba type of a vector, its operators, and what `instructions` needs to emit LLVM IR for it."""

import operator
from collections.abc import Callable
from inspect import signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))

FLOAT16 = types.uint16
"""What kernels take float16 cells as, since Numba has no such type for CPUs. Only loads know better."""


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of `width` numbers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype}, {width})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.width)
        )


register_model(Lanes)(_LanesModel)


def call_function(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to the function of this name, declaring it if need be."""
    declared = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), arguments)


class Emitter:
    """What one call of an instruction is lowered with: the builder, and the types of the call."""

    def __init__(self, context: Any, builder: Any, call: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, call.args
        self.result_kind, self.result = call.return_type, context.get_value_type(call.return_type)
        self.features = context.codegen().magic_tuple()[2].split(",")
        self.is_float = isinstance(getattr(call.args[0], "dtype", None), types.Float)

    def splat(self, scalar: Any, width: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, I32(0))
        return self.shuffle(first, first, [0] * width)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))

    def scalar(self, value: Any, position: int, kind: Any = types.intp) -> Any:
        """The argument at `position`, cast to a type of number."""
        return self.context.cast(self.builder, value, self.kinds[position], kind)

    def operand(self, value: Any, position: int) -> Any:
        """An argument as a vector like the first argument."""
        if isinstance(self.kinds[position], Lanes):
            return value
        return self.splat(self.scalar(value, position, self.kinds[0].dtype), self.kinds[0].width)

    def address(self, pointer: Any, offset: Any, vector_type: Any) -> Any:
        return self.builder.bitcast(
            self.builder.gep(pointer, [self.scalar(offset, 1)]), vector_type.as_pointer()
        )

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        return call_function(self.builder, name, result, *arguments)

    def overloaded(self, name: str, *vectors: Any) -> Any:
        """Call one of LLVM's intrinsics that exist for every type of vector."""
        return self.call(f"llvm.{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)

    def compare(self, symbol: str, first: Any, second: Any) -> Any:
        comparison = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return comparison(symbol, first, second)

    def pick(self, symbol: str, first: Any, second: Any) -> Any:
        """The minimum for "<" or the maximum for ">", lane by lane."""
        if self.is_float:
            return self.builder.select(self.compare(symbol, first, second), first, second)
        return self.overloaded("smin" if symbol == "<" else "smax", first, second)

    def halves(self, vector: Any) -> list[Any]:
        half = vector.type.count // 2
        return [self.shuffle(vector, vector, range(at, at + half)) for at in (0, half)]

    def in_registers(self, name: str, result: Any, first: Any, second: Any) -> Any:
        """An instruction on two registers of 32 bytes, applied all along two longer vectors of bytes."""
        if first.type.count == 32:
            return self.call(name, result, first, second)
        low, high = (
            self.in_registers(name, result, *pair)
            for pair in zip(self.halves(first), self.halves(second), strict=True)
        )
        return self.shuffle(low, high, range(2 * low.type.count))

    def reduce(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine a vector's halves until one lane is left."""
        while vector.type.count > 1:
            vector = combine(*self.halves(vector))
        return self.builder.extract_element(vector, I32(0))


def suffix(vector_type: Any) -> str:
    """How LLVM spells a type of vector in the name of an intrinsic."""
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def emitter(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a Numba intrinsic of `emit(emitter, *values)`. `result` maps argument types to the result's."""

    def register(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return emit(Emitter(context, builder, call), *values)

        def typer(_: Any, *kinds: Any) -> Any:
            return result(*kinds)(*kinds), lower

        typer.__name__, typer.__signature__ = emit.__name__, signature(emit)  # type: ignore[attr-defined]
        return intrinsic(prefer_literal=True)(typer)

    return register


def _register_operator(function: Any, emit: Callable[[Emitter, Any, Any], Any], result: Any = None) -> None:
    """Define an operator on a vector and a vector or scalar. By default its result is such a vector."""

    def typer(left: Any, right: Any) -> Any:
        return (result or left) if isinstance(left, Lanes) else None

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        e = Emitter(context, builder, call)
        return emit(e, values[0], e.operand(values[1], 1))

    type_callable(function)(lambda _: typer)
    lower_builtin(function, Lanes, types.Any)(lower)


def _register_arithmetic(function: Any, for_integers: str, for_floats: str = "") -> None:
    def emit(e: Emitter, left: Any, right: Any) -> Any:
        return getattr(e.builder, for_floats if e.is_float else for_integers)(left, right)

    _register_operator(function, emit)


def _register_comparison(function: Any, symbol: str) -> None:
    def emit(e: Emitter, left: Any, right: Any) -> Any:
        mask = e.builder.bitcast(e.compare(symbol, left, right), ir.IntType(left.type.count))
        return e.builder.zext(mask, I64)

    _register_operator(function, emit, types.int64)


_register_arithmetic(operator.add, "add", "fadd")
_register_arithmetic(operator.sub, "sub", "fsub")
_register_arithmetic(operator.mul, "mul", "fmul")
_register_arithmetic(operator.truediv, "sdiv", "fdiv")
_register_arithmetic(operator.and_, "and_")
_register_arithmetic(operator.or_, "or_")
_register_arithmetic(operator.xor, "xor")
_register_arithmetic(operator.rshift, "ashr")
_register_comparison(operator.lt, "<")
_register_comparison(operator.le, "<=")
_register_comparison(operator.eq, "==")
_register_comparison(operator.ge, ">=")
_register_comparison(operator.gt, ">")
