package filter

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// kindUnknown is the kind of the zero Value, which is also what Props.Get returns for a missing property.
const kindUnknown wire.Kind = 0

func intValue(n int64) wire.Value     { return wire.Value{Kind: wire.KindInt, Int: n} }
func floatValue(f float64) wire.Value { return wire.Value{Kind: wire.KindFloat, Float: f} }

// family is the same for two values that can be compared. It is KindInt for every number, and unknown for NaN.
func family(v wire.Value) wire.Kind {
	switch {
	case v.Kind != wire.KindFloat:
		return v.Kind
	case math.IsNaN(v.Float):
		return kindUnknown
	}
	return wire.KindInt
}

func relate(op operator, a, b wire.Value) truth {
	kind := family(a)
	if kind == kindUnknown || kind != family(b) {
		return unknown
	}
	switch order := compare(a, b); {
	case op == opEqual:
		return truthOf(order == 0)
	case op == opNotEqual:
		return truthOf(order != 0)
	case kind == wire.KindBool:
		return unknown
	case op == opLess:
		return truthOf(order < 0)
	case op == opLessOrEqual:
		return truthOf(order <= 0)
	case op == opGreater:
		return truthOf(order > 0)
	default:
		return truthOf(order >= 0)
	}
}

// compare orders two values of one family.
func compare(a, b wire.Value) int {
	switch {
	case a.Kind == wire.KindInt && b.Kind == wire.KindInt:
		return cmp.Compare(a.Int, b.Int)
	case a.Kind == wire.KindInt:
		return compareIntToFloat(a.Int, b.Float)
	case b.Kind == wire.KindInt:
		return -compareIntToFloat(b.Int, a.Float)
	case a.Kind == wire.KindFloat:
		return cmp.Compare(a.Float, b.Float)
	case a.Kind == wire.KindBool:
		return cmp.Compare(truthOf(a.Bool), truthOf(b.Bool))
	}
	return bytes.Compare(a.Bytes, b.Bytes)
}

// compareIntToFloat converts the float, because converting an integer beyond 2^53 would round it.
func compareIntToFloat(n int64, f float64) int {
	switch {
	case f >= 1<<63:
		return -1
	case f < -1<<63:
		return 1
	}
	return cmp.Or(cmp.Compare(n, int64(f)), cmp.Compare(math.Trunc(f), f))
}

func calculate(op operator, a, b wire.Value) wire.Value {
	switch {
	case a.Kind == wire.KindInt && b.Kind == wire.KindInt:
		if result, ok := calculateInts(op, a.Int, b.Int); ok {
			return intValue(result)
		}
	case family(a) == wire.KindInt && family(b) == wire.KindInt:
		// An overflow and a division by zero both give an infinity or NaN.
		if result := calculateFloats(op, asFloat(a), asFloat(b)); !math.IsInf(result, 0) && !math.IsNaN(result) {
			return floatValue(result)
		}
	}
	return wire.Value{}
}

func calculateInts(op operator, a, b int64) (result int64, ok bool) {
	switch {
	case op == opAdd:
		return a + b, (a+b > a) == (b > 0)
	case op == opSubtract:
		return a - b, (a-b < a) == (b > 0)
	case b == 0:
		return 0, op == opMultiply
	case op == opRemainder:
		return a % b, true
	case a == math.MinInt64 && b == -1:
		return 0, false
	case op == opMultiply:
		return a * b, a*b/b == a
	}
	return a / b, true
}

func calculateFloats(op operator, a, b float64) float64 {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	case opDivide:
		return a / b
	}
	return math.Mod(a, b)
}

func asFloat(number wire.Value) float64 {
	if number.Kind == wire.KindInt {
		return float64(number.Int)
	}
	return number.Float
}

// valueList is the right side of in. Its values are distinct, and sorted by listOrder.
type valueList []wire.Value

func listOrder(a, b wire.Value) int {
	if order := cmp.Compare(family(a), family(b)); order != 0 {
		return order
	}
	return compare(a, b)
}

func newValueList(values []wire.Value) valueList {
	slices.SortFunc(values, listOrder)
	return slices.CompactFunc(values, func(a, b wire.Value) bool { return listOrder(a, b) == 0 })
}

// contains answers as a chain of == joined by || would: a miss is unknown if any item is of another family.
func (l valueList) contains(v wire.Value) truth {
	kind := family(v)
	if kind == kindUnknown {
		return unknown
	}
	if _, found := slices.BinarySearchFunc(l, v, listOrder); found {
		return yes
	}
	if n := len(l); n > 0 && (family(l[0]) != kind || family(l[n-1]) != kind) {
		return unknown
	}
	return no
}
