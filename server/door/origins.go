package door

import (
	"slices"
	"strings"
)

// Origins is the web pages that may use the doors, as --http-origins lists them.
type Origins []string

// Allow reports whether a request with that Origin header is served.
func (o Origins) Allow(origin string) bool {
	return slices.ContainsFunc(o, func(listed string) bool { return listed == "*" || strings.EqualFold(listed, origin) })
}

// RefuseOrigin is the answer to one that is not.
func RefuseOrigin(origin string) *Problem {
	return Refuse(CodeForbidden, "pages from %.200q may not use this server: name the origin in --http-origins", origin)
}
