"""The LLVM IR of each instruction that `simd` declares and describes. All of it has a portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.search.compiler.codegen.vectors import (
    FLOAT16,
    I1,
    I8,
    I16,
    I32,
    I64,
    Emitter,
    Lanes,
    emitter,
    suffix,
)

# For each mask of 8 bits, the lanes that are set in it.
_SET_LANES = b"".join(
    bytes(lane for lane in range(8) if mask >> lane & 1).ljust(8, b"\0") for mask in range(256)
)


# The type of a result, from the types of the arguments.


def _same(vector: Lanes, *_: Any) -> Lanes:
    return vector


def _element(vector: Lanes) -> Any:
    return vector.dtype


def _loaded(pointer: Any, *others: Any) -> Lanes:
    return Lanes(pointer.dtype, others[-1].literal_value)


def _widened(dtype: Any) -> Any:
    return types.float32 if dtype in (types.uint8, FLOAT16) else dtype


def _as_pointers(kind: Any) -> Any:
    if isinstance(kind, types.Array) and isinstance(kind.dtype, types.Number):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.NamedTuple):
        return type(kind)([_as_pointers(member) for member in kind], kind.instance_class)
    return kind


@emitter(_as_pointers)
def pointers(e: Emitter, value: Any) -> Any:
    def strip(value: Any, kind: Any) -> Any:
        if isinstance(kind, types.NamedTuple):
            members = [strip(e.builder.extract_value(value, at), member) for at, member in enumerate(kind)]
            return e.context.make_tuple(e.builder, _as_pointers(kind), members)
        if _as_pointers(kind) is kind:
            return value
        return e.context.make_array(kind)(e.context, e.builder, value).data

    return strip(value, e.kinds[0])


@emitter(lambda dtype, _: types.CPointer(dtype.dtype))
def on_stack(e: Emitter, dtype: Any, count: Any) -> Any:
    with e.builder.goto_entry_block():
        scratch = e.builder.alloca(e.context.get_value_type(e.result_kind.dtype), e.kinds[1].literal_value)
    scratch.align = 64
    return scratch


@emitter(_loaded)
def load(e: Emitter, pointer: Any, offset: Any, width: Any) -> Any:
    return e.builder.load(e.address(pointer, offset, e.result), align=1)


@emitter(lambda pointer, *others: Lanes(_widened(pointer.dtype), others[-1].literal_value))
def load_first(e: Emitter, pointer: Any, offset: Any, count: Any, width: Any) -> Any:
    build, lanes = e.builder, e.result.count
    stored = ir.VectorType(e.context.get_value_type(e.kinds[0].dtype), lanes)
    address, loaded = e.address(pointer, offset, stored), cgutils.alloca_once(build, stored)
    count = e.scalar(count, 2, types.int32)
    with build.if_else(build.icmp_signed(">=", count, I32(lanes)), likely=True) as (whole, part):
        with whole:
            build.store(build.load(address, align=1), loaded)
        with part:
            mask = build.icmp_signed(
                "<", ir.VectorType(I32, lanes)(list(range(lanes))), e.splat(count, lanes)
            )
            name = f"llvm.masked.load.{suffix(stored)}.p0"
            build.store(e.call(name, stored, address, I32(1), mask, stored(None)), loaded)
    return _widen(e, build.load(loaded))


@emitter(lambda pointer, *_: Lanes(_widened(pointer.dtype), 8))
def load_column(e: Emitter, cells: Any, column: Any, width: Any, rows: Any, at: Any) -> Any:
    build, vector = e.builder, ir.VectorType(e.context.get_value_type(e.kinds[0].dtype), 8)(ir.Undefined)
    top, rows = build.gep(cells, [e.scalar(column, 1)]), build.gep(rows, [e.scalar(at, 4)])
    for lane in range(8):
        row = build.sext(build.load(build.gep(rows, [I32(lane)])), I64)
        cell = build.load(build.gep(top, [build.mul(row, e.scalar(width, 2))]))
        vector = build.insert_element(vector, cell, I32(lane))
    return _widen(e, vector)


def _widen(e: Emitter, cells: Any) -> Any:
    """Cells as they were loaded, in the type of the result."""
    build, count = e.builder, cells.type.count
    if e.kinds[0].dtype == types.uint8:
        return build.uitofp(cells, e.result)
    if e.kinds[0].dtype != FLOAT16:
        return cells
    if "+f16c" in e.features or "+neon" in e.features:
        return build.fpext(build.bitcast(cells, ir.VectorType(ir.HalfType(), count)), e.result)
    # Sign, exponent and fraction move to their places in a float32, whose exponent is biased by 112 more.
    moved = build.shl(build.sext(cells, ir.VectorType(I32, count)), e.splat(I32(13), count))
    bits = build.and_(moved, e.splat(I32(0x8FFFE000), count))
    return build.fmul(build.bitcast(bits, e.result), e.splat(ir.FloatType()(2.0**112), count))


@emitter(lambda *_: types.void)
def store(e: Emitter, pointer: Any, offset: Any, vector: Any) -> Any:
    e.builder.store(vector, e.address(pointer, offset, vector.type), align=1)
    return e.context.get_dummy_value()


@emitter(lambda *_: types.void)
def store_chosen(e: Emitter, pointer: Any, offset: Any, vector: Any, mask: Any) -> Any:
    build, count, at, mask = e.builder, vector.type.count, e.scalar(offset, 1), e.scalar(mask, 3)
    native = "+avx512vl" in e.features
    width = min(count, 16) if native else 8
    for first in range(0, count, width):
        lanes = e.shuffle(vector, vector, range(first, first + width))
        bits = build.trunc(build.lshr(mask, I64(first)), ir.IntType(width))
        moved = _compress_natively(e, lanes, bits) if native else _compress_by_table(e, lanes, bits)
        build.store(moved, build.bitcast(build.gep(pointer, [at]), moved.type.as_pointer()), align=1)
        at = build.add(at, build.ctpop(build.zext(bits, I64)))
    return e.context.get_dummy_value()


def _compress_natively(e: Emitter, lanes: Any, bits: Any) -> Any:
    chosen = e.builder.bitcast(bits, ir.VectorType(I1, lanes.type.count))
    return e.call(f"llvm.x86.avx512.mask.compress.{suffix(lanes.type)}", lanes.type, lanes, lanes, chosen)


def _compress_by_table(e: Emitter, lanes: Any, bits: Any) -> Any:
    build = e.builder
    table = e.context.insert_unique_const(build.module, "set_lanes", cgutils.make_bytearray(_SET_LANES))
    address = build.gep(build.bitcast(table, ir.VectorType(I8, 8).as_pointer()), [build.zext(bits, I64)])
    sources, moved = build.zext(build.load(address, align=1), ir.VectorType(I32, 8)), lanes.type(ir.Undefined)
    for lane in map(I32, range(8)):
        moved = build.insert_element(
            moved, build.extract_element(lanes, build.extract_element(sources, lane)), lane
        )
    return moved


@emitter(lambda *_: types.void)
def prefetch(e: Emitter, pointer: Any, offset: Any) -> Any:
    e.call("llvm.prefetch.p0", ir.VoidType(), e.address(pointer, offset, I32), I32(0), I32(3), I32(1))
    return e.context.get_dummy_value()


@emitter(lambda scalar, width: Lanes(scalar, width.literal_value))
def splat(e: Emitter, scalar: Any, width: Any) -> Any:
    return e.splat(scalar, e.result.count)


@emitter(lambda width: Lanes(types.int32, width.literal_value))
def lane_numbers(e: Emitter, width: Any) -> Any:
    return e.result(list(range(e.result.count)))


@emitter(lambda vector, to: Lanes(to.dtype, vector.width))
def convert(e: Emitter, vector: Any, to: Any) -> Any:
    source, target = e.kinds[0].dtype, e.result_kind.dtype
    wider = target.bitwidth > source.bitwidth
    if source == target:
        return vector
    if e.is_float != isinstance(target, types.Float):
        operation = e.builder.fptosi if e.is_float else e.builder.sitofp
    elif e.is_float:
        operation = e.builder.fpext if wider else e.builder.fptrunc
    else:
        operation = e.builder.sext if wider else e.builder.trunc
    return operation(vector, e.result)


@emitter(lambda vector, to: Lanes(to.dtype, vector.width * vector.dtype.bitwidth // to.dtype.bitwidth))
def reinterpret(e: Emitter, vector: Any, to: Any) -> Any:
    return e.builder.bitcast(vector, e.result)


@emitter(_same)
def lower(e: Emitter, first: Any, second: Any) -> Any:
    return e.pick("<", first, e.operand(second, 1))


@emitter(_same)
def higher(e: Emitter, first: Any, second: Any) -> Any:
    return e.pick(">", first, e.operand(second, 1))


@emitter(_same)
def choose(e: Emitter, chosen: Any, otherwise: Any, mask: Any) -> Any:
    width = chosen.type.count
    bits = e.builder.bitcast(e.builder.trunc(mask, ir.IntType(width)), ir.VectorType(I1, width))
    return e.builder.select(bits, chosen, e.operand(otherwise, 1))


@emitter(_same)
def magnitude(e: Emitter, vector: Any) -> Any:
    return e.overloaded("fabs", vector)


@emitter(_same)
def rounded(e: Emitter, vector: Any) -> Any:
    return e.overloaded("rint", vector)


@emitter(_same)
def multiply_add(e: Emitter, first: Any, second: Any, addend: Any) -> Any:
    return e.overloaded("fmuladd", first, e.operand(second, 1), e.operand(addend, 2))


@emitter(lambda vector: types.UniTuple(Lanes(vector.dtype, vector.width // 2), 2))
def halves(e: Emitter, vector: Any) -> Any:
    return e.context.make_tuple(e.builder, e.result_kind, e.halves(vector))


@emitter(lambda vector: Lanes(vector.dtype, vector.width // 2))
def lower_of_halves(e: Emitter, vector: Any) -> Any:
    return e.pick("<", *e.halves(vector))


@emitter(lambda vector: Lanes(vector.dtype, vector.width // 2))
def higher_of_halves(e: Emitter, vector: Any) -> Any:
    return e.pick(">", *e.halves(vector))


@emitter(_same)
def merge_lowest(e: Emitter, ascending: Any, others: Any) -> Any:
    lanes = range(ascending.type.count)

    def exchange(vector: Any, flip: int) -> Any:
        """Order each pair of lanes whose numbers differ by the bits of `flip`."""
        partners = e.shuffle(vector, vector, [lane ^ flip for lane in lanes])
        sides = [lane + len(lanes) * (lane > lane ^ flip) for lane in lanes]
        return e.shuffle(e.pick("<", vector, partners), e.pick(">", vector, partners), sides)

    def sort_bitonic(vector: Any, run: int) -> Any:
        """Sort each run of lanes that rises and then falls."""
        return sort_bitonic(exchange(vector, run // 2), run // 2) if run > 1 else vector

    for stage in range(1, len(lanes).bit_length()):
        others = sort_bitonic(exchange(others, (1 << stage) - 1), 1 << (stage - 1))
    return sort_bitonic(e.pick("<", ascending, e.shuffle(others, others, lanes[::-1])), len(lanes))


@emitter(lambda square, side: types.UniTuple(Lanes(square.dtype, side.literal_value), side.literal_value))
def load_columns(e: Emitter, square: Any, side: Any) -> Any:
    count = e.result_kind.count
    rows = e.builder.bitcast(square, e.result.element.as_pointer())
    lines = [e.builder.load(e.builder.gep(rows, [I32(row)]), align=1) for row in range(count)]
    # Each stage swaps one bit of a cell's row with that bit of its column.
    for bit in (1 << stage for stage in range(count.bit_length() - 1)):
        upper = [count + lane - bit if lane & bit else lane for lane in range(count)]
        lower = [lane + bit for lane in upper]
        lines = [
            e.shuffle(lines[line & ~bit], lines[line | bit], lower if line & bit else upper)
            for line in range(count)
        ]
    return e.context.make_tuple(e.builder, e.result_kind, lines)


@emitter(_same)
def raised(e: Emitter, vector: Any, power: Any) -> Any:
    return e.overloaded("pow", vector, e.operand(power, 1))


@emitter(_same)
def square_root(e: Emitter, vector: Any) -> Any:
    return e.overloaded("sqrt", vector)


@emitter(_element)
def smallest(e: Emitter, vector: Any) -> Any:
    return e.reduce(vector, lambda a, b: e.pick("<", a, b))


@emitter(_element)
def largest(e: Emitter, vector: Any) -> Any:
    return e.reduce(vector, lambda a, b: e.pick(">", a, b))


@emitter(_element)
def summed(e: Emitter, vector: Any) -> Any:
    return e.reduce(vector, e.builder.fadd if e.is_float else e.builder.add)


@emitter(lambda unsigned, _: Lanes(types.int16, unsigned.width // 2))
def pair_products(e: Emitter, unsigned: Any, signed: Any) -> Any:
    if "+avx512bw" in e.features:
        return e.call("llvm.x86.avx512.pmaddubs.w.512", e.result, unsigned, signed)
    if "+avx2" in e.features:
        return e.in_registers("llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(I16, 16), unsigned, signed)
    build, eight = e.builder, e.splat(I16(8), 32)
    u, s = build.bitcast(unsigned, e.result), build.bitcast(signed, e.result)
    low = build.mul(build.lshr(build.shl(u, eight), eight), build.ashr(build.shl(s, eight), eight))
    return build.add(low, build.mul(build.lshr(u, eight), build.ashr(s, eight)))


@emitter(_same)
def add_quad_products(e: Emitter, sums: Any, word: Any, quads: Any) -> Any:
    words = e.operand(word, 1)
    if "+avx512vnni" in e.features:
        return _in_parts(e, "llvm.x86.avx512.vpdpbusd.512", 16, sums, words, quads)
    if "+avxvnni" in e.features:
        return _in_parts(e, "llvm.x86.avx512.vpdpbusd.256", 8, sums, words, quads)
    if "+dotprod" in e.features:
        return _in_parts(e, "llvm.aarch64.neon.sdot.v4i32.v16i8", 4, sums, words, quads)
    build, top = e.builder, e.splat(I32(24), sums.type.count)
    for shift in range(0, 32, 8):
        unsigned, signed = (build.shl(side, e.splat(I32(shift), sums.type.count)) for side in (words, quads))
        sums = build.add(sums, build.mul(build.lshr(unsigned, top), build.ashr(signed, top)))
    return sums


def _in_parts(e: Emitter, name: str, lanes: int, sums: Any, *factors: Any) -> Any:
    """A dot product instruction for `lanes` sums, applied all along longer vectors."""
    if sums.type.count > lanes:
        parts = zip(*map(e.halves, (sums, *factors)), strict=True)
        low, high = (_in_parts(e, name, lanes, *part) for part in parts)
        return e.shuffle(low, high, range(sums.type.count))
    # LLVM declared x86's factors as 32-bit lanes before version 22, and still reads that form.
    if "x86" not in name:
        factors = tuple(e.builder.bitcast(factor, ir.VectorType(I8, 4 * lanes)) for factor in factors)
    return e.call(name, sums.type, sums, *factors)


@emitter(_same)
def bit_counts(e: Emitter, words: Any) -> Any:
    return e.overloaded("ctpop", words)


@emitter(_same)
def byte_differences(e: Emitter, words: Any, other: Any) -> Any:
    build, count = e.builder, words.type.count
    sides = [build.bitcast(side, ir.VectorType(I8, 8 * count)) for side in (words, e.operand(other, 1))]
    if "+avx2" in e.features:
        return e.in_registers("llvm.x86.avx2.psad.bw", ir.VectorType(I64, 4), *sides)
    sums = build.bitcast(build.sub(e.overloaded("umax", *sides), e.overloaded("umin", *sides)), e.result)
    for bits, low_halves in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        mask, shifted = e.splat(I64(low_halves), count), build.lshr(sums, e.splat(I64(bits), count))
        sums = build.add(build.and_(sums, mask), build.and_(shifted, mask))
    return sums


@emitter(lambda _: types.int64)
def lowest_bit(e: Emitter, mask: Any) -> Any:
    return e.builder.cttz(mask, I1(1))


@emitter(lambda _: types.int64)
def count_bits(e: Emitter, mask: Any) -> Any:
    return e.builder.ctpop(mask)
