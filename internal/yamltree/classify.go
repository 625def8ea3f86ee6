package yamltree

import (
	"strconv"
	"strings"
)

type scalarKind uint8

const (
	isString scalarKind = iota
	isNull
	isBool
	isInt
	isFloat
	isRare // .inf, .nan, or an integer that needs a uint64 or has its sign after 0b
)

type scalar struct {
	kind    scalarKind
	integer int64 // also 1 for true
	float   float64
}

// classify tells what unquoted text means in YAML 1.1. Dates count as strings.
func classify(text string) scalar {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return scalar{kind: isNull}
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return scalar{kind: isBool, integer: 1}
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return scalar{kind: isBool}
	}
	if c := text[0]; isDigit(c) || c == '-' || c == '+' || c == '.' {
		return classifyNumber(text)
	}
	return scalar{}
}

func classifyNumber(text string) scalar {
	switch text {
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF", ".nan", ".NaN", ".NAN":
		return scalar{kind: isRare}
	}
	dots, decimal := 0, true
	for i := range len(text) {
		switch c := text[i]; {
		case isDigit(c), c == '-', c == '+', c == '_', c == 'e', c == 'E':
		case c == '.':
			dots++
		case 'a' <= c|0x20 && c|0x20 <= 'f', c|0x20 == 'x', c|0x20 == 'o':
			decimal = false
		default:
			return scalar{}
		}
	}
	if text[0] != '.' {
		text = strings.ReplaceAll(text, "_", "")
	}
	if dots == 0 {
		if i, err := strconv.ParseInt(text, 0, 64); err == nil {
			return scalar{kind: isInt, integer: i}
		}
		if _, err := strconv.ParseUint(text, 0, 64); err == nil {
			return scalar{kind: isRare}
		}
		if signed, ok := strings.CutPrefix(text, "0b"); ok {
			if _, err := strconv.ParseInt(signed, 2, 64); err == nil {
				return scalar{kind: isRare}
			}
		}
	}
	if dots <= 1 && decimal {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return scalar{kind: isFloat, float: f}
		}
	}
	return scalar{}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
