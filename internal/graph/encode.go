package graph

import (
	"encoding/binary"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// Append appends to dst the bytes of all that value leads to. That must hold no interface, function or channel.
func Append[T any](dst []byte, value *T) (_ []byte, err error) {
	defer recovered(&err)
	e := encoder{out: dst, places: map[place]int{}, strings: map[string]int{}}
	e.value(reflect.ValueOf(value).Elem())
	return e.out, nil
}

// place is what a pointer or a slice refers to.
type place struct {
	address unsafe.Pointer
	of      reflect.Type
	length  int
}

func placeOf(v reflect.Value) place {
	p := place{address: v.UnsafePointer(), of: v.Type()}
	if v.Kind() == reflect.Slice {
		p.length = v.Len()
	}
	return p
}

// encoder numbers places and strings in the order in which it meets them, as the decoder will.
type encoder struct {
	out     []byte
	places  map[place]int
	count   int
	strings map[string]int
}

func (e *encoder) number(n int) { e.out = binary.AppendUvarint(e.out, uint64(n)) }

func (e *encoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		e.text(v.String())
	case kind == reflect.Bool && v.Bool():
		e.number(1)
	case kind == reflect.Bool:
		e.number(0)
	case v.CanInt():
		e.out = binary.AppendVarint(e.out, v.Int())
	case v.CanUint():
		e.out = binary.AppendUvarint(e.out, v.Uint())
	case v.CanFloat():
		e.out = binary.AppendUvarint(e.out, math.Float64bits(v.Float()))
	case kind == reflect.Struct && v.Type() == timeType:
		e.time(v.Interface().(time.Time))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			e.value(field(v, i))
		}
	case kind == reflect.Array:
		e.elements(v)
	case kind == reflect.Pointer:
		e.pointer(v)
	case kind == reflect.Slice:
		if e.isNew(v) {
			e.number(v.Len())
			e.elements(v)
		}
	case kind == reflect.Map:
		e.pairs(v)
	default:
		panic("cannot encode a " + v.Type().String())
	}
}

func (e *encoder) text(text string) {
	if text == "" {
		e.number(isZero)
		return
	}
	if n, seen := e.strings[text]; seen {
		e.number(firstSeen + n)
		return
	}
	e.strings[text] = len(e.strings)
	e.number(isNew)
	e.number(len(text))
	e.out = append(e.out, text...)
}

func (e *encoder) time(t time.Time) {
	data, err := t.MarshalBinary()
	if err != nil {
		panic(err)
	}
	e.text(string(data))
}

// isNew writes a pointer or a slice, and reports whether its content has to follow.
func (e *encoder) isNew(v reflect.Value) bool {
	if v.IsNil() {
		e.number(isZero)
		return false
	}
	if n, seen := e.places[placeOf(v)]; seen {
		e.number(firstSeen + n)
		return false
	}
	e.number(isNew)
	e.note(v)
	return true
}

func (e *encoder) note(v reflect.Value) {
	e.places[placeOf(v)] = e.count
	e.count++
}

func (e *encoder) pointer(v reflect.Value) {
	if !e.isNew(v) {
		return
	}
	if part, has := firstPart(v); has {
		e.note(part)
	}
	e.value(v.Elem())
}

func (e *encoder) elements(v reflect.Value) {
	if isBytes(v.Type()) {
		e.out = append(e.out, v.Bytes()...)
		return
	}
	for i := range v.Len() {
		e.value(v.Index(i))
	}
}

func (e *encoder) pairs(v reflect.Value) {
	if !e.isNew(v) {
		return
	}
	e.number(v.Len())
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for pair := v.MapRange(); pair.Next(); {
		key.SetIterKey(pair)
		value.SetIterValue(pair)
		e.value(key)
		e.value(value)
	}
}
