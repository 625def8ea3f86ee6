package crd

import "reflect"

func same(a, b any) bool { return reflect.DeepEqual(a, b) }
