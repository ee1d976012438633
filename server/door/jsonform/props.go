package jsonform

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ramify-mq/ramify/client"
)

// ParseProps reads properties typed as NAME=VALUE. A value that JSON would read as a number, a bool or a string is
// that. Any other is the string that was typed, so 5 is a number, and 02134 and "5" with its quotes are strings.
func ParseProps(typed []string) (client.Props, error) {
	props := make(client.Props, len(typed))
	for _, assignment := range typed {
		name, text, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("%.80q is not a property: write NAME=VALUE", assignment)
		}
		if _, twice := props[name]; twice {
			return nil, fmt.Errorf("property %.80q is given twice", name)
		}
		value := []byte(text)
		if !jsontext.Value(value).IsValid(lenient) || strings.TrimSpace(text) != text || !isScalar(value) {
			props[name] = text
			continue
		}
		if !utf8.Valid(value) {
			return nil, fmt.Errorf("property %.80q: %w", name, errNotUTF8)
		}
		var err error
		if props[name], err = scalar(value); err != nil {
			return nil, fmt.Errorf("property %.80q: %w", name, err)
		}
	}
	return props, nil
}

// isScalar reports whether a valid JSON value is a string, a number or a bool.
func isScalar(value []byte) bool { return value[0] != '{' && value[0] != '[' && value[0] != 'n' }

// scalar makes a number with a point or an exponent a float, and any other an integer.
// One that is beyond its type becomes the string of its digits, so that none of them is lost.
func scalar(value []byte) (any, error) {
	switch value[0] {
	case '"':
		text, err := unquote(value)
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

// appendProp takes the five types that a received message has, and writes null for any other.
func appendProp(out []byte, props client.Props, name string) []byte {
	out = append(appendQuoted(out, name), ':')
	switch value := props[name].(type) {
	case bool:
		return strconv.AppendBool(out, value)
	case int64:
		return strconv.AppendInt(out, value, 10)
	case float64:
		return appendFloat(out, value)
	case string:
		return appendQuoted(out, value)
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
