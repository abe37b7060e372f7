// Package graph turns a Go value into bytes and back, exactly: with its unexported fields, and with what
// its pointers, slices and strings share. No library does that, and a codec written field by field would
// silently lose the next field that someone adds.
//
// The bytes are no format. They can be read only into the type that wrote them, which [Shape] identifies.
package graph

import (
	"fmt"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// A pointer, a slice or a string is written as one of these, or as firstSeen plus the number of an earlier one.
const (
	isZero = iota
	isNew
	firstSeen
)

var timeType = reflect.TypeFor[time.Time]()

// Shape describes T and all the types that it leads to.
func Shape[T any]() string {
	var text strings.Builder
	seen := map[reflect.Type]bool{timeType: true}
	var describe func(t reflect.Type)
	describe = func(t reflect.Type) {
		fmt.Fprintf(&text, "%s %s;", t, t.Kind())
		if seen[t] {
			return
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Struct:
			for field := range t.Fields() {
				text.WriteString(field.Name + " ")
				describe(field.Type)
			}
		case reflect.Map:
			describe(t.Key())
			describe(t.Elem())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			describe(t.Elem())
		default:
		}
	}
	describe(reflect.TypeFor[T]())
	return text.String()
}

// field returns a field of an addressable struct, in a form that can be read and set even if it is unexported.
func field(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	if f.CanSet() {
		return f
	}
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

// firstPart returns a pointer to the struct that a struct begins with, if it does. Other pointers may lead
// to just that part, as they do to the entry of a node.
func firstPart(pointer reflect.Value) (_ reflect.Value, has bool) {
	v := pointer.Elem()
	if v.Kind() != reflect.Struct || v.NumField() == 0 || v.Field(0).Kind() != reflect.Struct {
		return reflect.Value{}, false
	}
	return field(v, 0).Addr(), true
}

func isBytes(t reflect.Type) bool { return t.Elem().Kind() == reflect.Uint8 }

// recovered turns a panic into an error. It is reflect's way to refuse a type, and a slice's to end early.
func recovered(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("graph: %v", cause)
	}
}
