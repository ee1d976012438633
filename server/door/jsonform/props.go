package jsonform

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// IsScalar reports whether a valid JSON value is a string, a number or a bool.
func IsScalar(value []byte) bool { return value[0] != '{' && value[0] != '[' && value[0] != 'n' }

// Scalar reads such a value. A number with a point or an exponent becomes a float, and any other an integer.
// One that is beyond its type becomes the string of its digits, so that none of them is lost.
func Scalar(value []byte) (any, error) {
	switch value[0] {
	case '"':
		text, err := Unquote(value)
		return string(text), err
	case 't', 'f':
		return value[0] == 't', nil
	}
	if bytes.ContainsAny(value, ".eE") {
		if float, err := strconv.ParseFloat(string(value), 64); err == nil {
			return float, nil
		}
	} else if integer, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return integer, nil
	}
	return string(value), nil
}

// tagged reads a value that JSON has no form for, as appendProp writes it.
func tagged(value []byte) (any, error) {
	var tags map[string]string
	if json.Unmarshal(value, &tags) == nil && len(tags) == 1 {
		if encoded, ok := tags["base64"]; ok {
			return base64.StdEncoding.DecodeString(encoded)
		}
		if float, err := strconv.ParseFloat(tags["float"], 64); err == nil {
			return float, nil
		}
	}
	return nil, errors.New(`it must be a string, a number, a bool, {"base64":"..."} or {"float":"NaN"}`)
}

// AppendProps writes the properties of a message that was received as a JSON object, sorted by name.
func AppendProps(out []byte, props map[string]any) []byte {
	if len(props) == 0 {
		return append(out, "{}"...)
	}
	// The usual few names stay on the stack.
	names := make([]string, 0, 16)
	for name := range props {
		names = append(names, name)
	}
	slices.Sort(names)
	out = append(out, '{')
	for _, name := range names {
		out = append(AppendQuoted(out, name), ':')
		out = append(appendProp(out, props[name]), ',')
	}
	out[len(out)-1] = '}'
	return out
}

// appendProp takes the five types that a received message has, and writes null for any other.
func appendProp(out []byte, value any) []byte {
	switch value := value.(type) {
	case bool:
		return strconv.AppendBool(out, value)
	case int64:
		return strconv.AppendInt(out, value, 10)
	case float64:
		return appendFloat(out, value)
	case string:
		return AppendQuoted(out, value)
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(out, `{"base64":"`...), value), `"}`...)
	}
	return append(out, "null"...)
}

// appendFloat always writes a point or an exponent, so that the value is read back as a float.
func appendFloat(out []byte, value float64) []byte {
	switch size := math.Abs(value); {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return fmt.Appendf(out, `{"float":"%v"}`, value)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(out, value, 'e', -1, 64)
	case value == math.Trunc(value):
		return strconv.AppendFloat(out, value, 'f', 1, 64)
	}
	return strconv.AppendFloat(out, value, 'f', -1, 64)
}
