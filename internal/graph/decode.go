package graph

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"
)

// Decode returns the value that [Append] was given. It shares no memory with data.
func Decode[T any](data []byte) (_ *T, err error) {
	defer recovered(&err)
	d, value := decoder{rest: data}, new(T)
	d.value(reflect.ValueOf(value).Elem())
	if len(d.rest) > 0 {
		return nil, errors.New("graph: the value ends before its bytes do")
	}
	return value, nil
}

type decoder struct {
	rest    []byte
	places  []reflect.Value
	strings []string
}

func (d *decoder) take(n int) []byte {
	taken := d.rest[:n:len(d.rest)]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	d.skipNumber(size)
	return n
}

func (d *decoder) skipNumber(size int) {
	if size <= 0 {
		panic("a number is cut short")
	}
	d.take(size)
}

// length refuses one that the rest of the bytes cannot hold, before memory is taken for it.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		panic("the bytes end before the value does")
	}
	return int(n)
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(d.text())
	case kind == reflect.Bool:
		v.SetBool(d.number() == 1)
	case v.CanInt():
		n, size := binary.Varint(d.rest)
		d.skipNumber(size)
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(d.number())
	case v.CanFloat():
		v.SetFloat(math.Float64frombits(d.number()))
	case kind == reflect.Struct && v.Type() == timeType:
		if err := v.Addr().Interface().(*time.Time).UnmarshalBinary([]byte(d.text())); err != nil {
			panic(err)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			d.value(field(v, i))
		}
	case kind == reflect.Array:
		d.elements(v)
	default:
		d.reference(v)
	}
}

func (d *decoder) text() string {
	switch n := d.number(); n {
	case isZero:
		return ""
	case isNew:
		d.strings = append(d.strings, string(d.take(d.length())))
		return d.strings[len(d.strings)-1]
	default:
		return d.strings[n-firstSeen]
	}
}

// reference reads a pointer, a slice or a map. It is numbered before its content is read, which may lead back to it.
func (d *decoder) reference(v reflect.Value) {
	switch n := d.number(); {
	case n == isZero:
	case n != isNew:
		v.Set(d.places[n-firstSeen])
	case v.Kind() == reflect.Pointer:
		d.set(v, reflect.New(v.Type().Elem()))
		if part, has := firstPart(v); has {
			d.places = append(d.places, part)
		}
		d.value(v.Elem())
	case v.Kind() == reflect.Slice:
		length := d.length()
		d.set(v, reflect.MakeSlice(v.Type(), length, length))
		d.elements(v)
	default:
		d.pairs(v)
	}
}

func (d *decoder) set(v, made reflect.Value) {
	v.Set(made)
	d.places = append(d.places, made)
}

func (d *decoder) elements(v reflect.Value) {
	if isBytes(v.Type()) {
		copy(v.Bytes(), d.take(v.Len()))
		return
	}
	for i := range v.Len() {
		d.value(v.Index(i))
	}
}

func (d *decoder) pairs(v reflect.Value) {
	length := d.length()
	d.set(v, reflect.MakeMapWithSize(v.Type(), length))
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for range length {
		key.SetZero()
		value.SetZero()
		d.value(key)
		d.value(value)
		v.SetMapIndex(key, value)
	}
}
