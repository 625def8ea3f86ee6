package engine

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// addDurations adds Helm 4.3's duration functions. Except in mustToDuration,
// what is not a duration counts as zero.
func addDurations(m map[string]any) {
	lenient := func(v any) time.Duration {
		d, _ := toDuration(v)
		return d
	}
	m["mustToDuration"] = toDuration
	m["durationNanoseconds"] = func(v any) int64 { return lenient(v).Nanoseconds() }
	m["durationMicroseconds"] = func(v any) int64 { return lenient(v).Microseconds() }
	m["durationMilliseconds"] = func(v any) int64 { return lenient(v).Milliseconds() }
	m["durationSeconds"] = func(v any) float64 { return lenient(v).Seconds() }
	m["durationMinutes"] = func(v any) float64 { return lenient(v).Minutes() }
	m["durationHours"] = func(v any) float64 { return lenient(v).Hours() }
	m["durationDays"] = func(v any) float64 { return lenient(v).Hours() / 24 }
	m["durationWeeks"] = func(v any) float64 { return lenient(v).Hours() / 24 / 7 }
	m["durationRoundTo"] = func(v, unit any) time.Duration { return lenient(v).Round(lenient(unit)) }
	m["durationTruncateTo"] = func(v, unit any) time.Duration { return lenient(v).Truncate(lenient(unit)) }
}

// toDuration accepts a duration, its text, or a number of seconds.
func toDuration(v any) (time.Duration, error) {
	var seconds float64
	switch rv := reflect.ValueOf(v); {
	case rv.Kind() == reflect.String:
		text := strings.TrimSpace(rv.String())
		d, err := time.ParseDuration(text)
		if err == nil {
			return d, nil
		}
		if seconds, err = strconv.ParseFloat(text, 64); err != nil {
			return 0, fmt.Errorf("could not parse duration %q", text)
		}
	case rv.CanInt():
		if d, ok := v.(time.Duration); ok {
			return d, nil
		}
		seconds = float64(rv.Int())
	case rv.CanUint():
		seconds = float64(rv.Uint())
	case rv.CanFloat():
		seconds = rv.Float()
	default:
		return 0, fmt.Errorf("a value of type %s is not a duration", typeName(v))
	}
	if math.IsNaN(seconds) || math.Abs(seconds) >= math.MaxInt64/float64(time.Second) {
		return 0, errors.New("the duration is out of range")
	}
	whole, fraction := math.Modf(seconds)
	return time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*float64(time.Second))), nil
}
