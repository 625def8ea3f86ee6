package nested

import (
	"reflect"
	"testing"
)

type tree = map[string]any

func TestShareKeepsEveryValue(t *testing.T) {
	values := func() []any {
		return []any{nil, "", "1", int64(1), 1.0, true, []string{"a"}, tree(nil), tree{}, []any(nil), []any{}, []any{nil}, []any{"a", "b"},
			tree{"a": nil}, tree{"b": nil}, tree{"a": tree{"b": "c"}}, tree{"a": tree{"b": "c"}, "d": "e"}}
	}
	got, like := values(), values()
	for i, want := range values() {
		for _, other := range like {
			if shared := Share(tree{"v": got[i]}, tree{"v": other}); !reflect.DeepEqual(shared, tree{"v": want}) {
				t.Errorf("%#v, shared with %#v, became %#v", want, other, shared["v"])
			}
		}
	}
	if !reflect.DeepEqual(got, values()) || !reflect.DeepEqual(like, values()) {
		t.Error("an argument has changed")
	}
}

func TestShareTakesThePartsThatAgree(t *testing.T) {
	own, other := tree{"name": "a"}, tree{"name": "a"}
	given := tree{"items": []any{own, "new"}}
	shared := Share(given, tree{"items": []any{other, "old"}})
	other["mark"] = true
	if Maps(shared, "items")[0]["mark"] != true || Maps(given, "items")[0]["mark"] != nil {
		t.Errorf("got %v from %v", shared, given)
	}
}
