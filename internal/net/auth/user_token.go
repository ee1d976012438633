package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/internal/model"
)

const (
	// maxUserTokenLife is how far ahead an end user's token may expire. Such a token cannot be revoked by itself.
	maxUserTokenLife = 24 * time.Hour
	// issuerSkew is how far an issuer's clock may be ahead.
	issuerSkew      = 30 * time.Second
	maxSubjectBytes = 256
)

// ErrUnknownIssuer marks the refusal of a token whose issuer is not in the view. A later view may have it.
var ErrUnknownIssuer = errors.New("unknown issuer")

// userToken is an end user's token, which an issuer has signed. Nothing in it is proven until signer has found its key.
type userToken struct {
	header map[string]any
	claims jwt.MapClaims
	// signed and signature are the text before and after its last dot.
	signed, signature string
}

// userParser takes base64 with padding, which some libraries write.
var userParser = jwt.NewParser(jwt.WithPaddingAllowed())

// parseUserToken reports false unless the text is a JWT with a claim that the cluster's own tokens never have.
func parseUserToken(text string) (_ userToken, ok bool) {
	claims := jwt.MapClaims{}
	parsed, parts, err := userParser.ParseUnverified(text, claims)
	// An algorithm that the library does not know is judged later, with all the others.
	if err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) {
		return userToken{}, false
	}
	ok = claims["iss"] != nil || claims["sub"] != nil || claims["ramify"] != nil
	return userToken{parsed.Header, claims, parts[0] + "." + parts[1], parts[2]}, ok
}

func unauthorized(format string, args ...any) *model.Error {
	return model.Errorf(model.CodeUnauthorized, format, args...)
}

// marked is a refusal that errors.Is can also tell by a mark.
type marked struct{ refusal, mark error }

func (m marked) Error() string   { return m.refusal.Error() }
func (m marked) Unwrap() []error { return []error{m.refusal, m.mark} }

// VerifyUser returns the end user who holds a token, if one of the view's issuers has signed it and it is valid now.
// Each refusal has the code unauthorized, and none repeats the text.
func VerifyUser(view *model.View, text string, now time.Time) (Caller, error) {
	token, ok := parseUserToken(text)
	if !ok || len(text) > MaxTokenBytes {
		return Caller{}, unauthorized("the token is not a JWT of at most %d KiB", MaxTokenBytes>>10)
	}
	issuer, err := token.issuer(view)
	if err != nil {
		return Caller{}, err
	}
	key, err := token.signer(&issuer)
	if err != nil {
		return Caller{}, err
	}
	expires, err := token.expiry(now)
	if err != nil {
		return Caller{}, err
	}
	id, err := token.userID(issuer.Name)
	if err != nil {
		return Caller{}, err
	}
	grants, err := token.grants()
	if err != nil {
		return Caller{}, err
	}
	grants.Issuer = &model.Grants{Put: issuer.Put, Get: issuer.Get}
	user := &EndUser{Issuer: issuer, key: key, founding: view.Founding, era: view.Era, version: view.Version}
	return Caller{Role: RoleClient, Token: text, ID: id, Grants: grants, Expires: expires, User: user}, nil
}

func (t userToken) issuer(view *model.View) (model.Issuer, error) {
	name, _ := t.claims["iss"].(string)
	if name == "" {
		return model.Issuer{}, unauthorized(`the token has no "iss": set it to the name that was given to "ramify issuer add"`)
	}
	issuer, exists := view.Issuer(name)
	if !exists {
		return issuer, marked{unauthorized(`the token's issuer %.140q is not known here: see "ramify issuer ls"`, name), ErrUnknownIssuer}
	}
	return issuer, nil
}

// signer returns the issuer's key that has signed the token. The key decides which algorithms are possible, and the header only chooses among those.
func (t userToken) signer(issuer *model.Issuer) ([]byte, error) {
	algorithm, _ := t.header["alg"].(string)
	if algorithm == "" || strings.EqualFold(algorithm, "none") || t.signature == "" {
		return nil, unauthorized("the token is not signed: sign it with the private key of issuer %s", issuer.Name)
	}
	if t.header["crit"] != nil {
		return nil, unauthorized(`the token's header has "crit", and Ramify knows no extension of JWT: leave it out`)
	}
	// A signature that cannot be decoded is one that does not match.
	signature, _ := userParser.DecodeSegment(t.signature)
	var possible []string
	for _, der := range issuer.Keys {
		key, _ := ParseIssuerKey(der) // One that cannot be read has no methods.
		method := key.methods[algorithm]
		if method != nil && method.Verify(t.signed, signature, key.public) == nil {
			return der, nil
		}
		possible = slices.AppendSeq(possible, maps.Keys(key.methods))
	}
	if slices.Contains(possible, algorithm) {
		return nil, unauthorized("the token has a bad signature: it was changed, or was signed with a key that issuer %s does not have", issuer.Name)
	}
	slices.Sort(possible)
	return nil, unauthorized("the token's algorithm is %.20q, and the keys of issuer %s allow only %s",
		algorithm, issuer.Name, strings.Join(slices.Compact(possible), ", "))
}

// expiry checks the token's times, and returns its end.
func (t userToken) expiry(now time.Time) (time.Time, error) {
	expires, hasExpiry := timeOf(t.claims["exp"])
	begins, hasBeginning := timeOf(t.claims["nbf"])
	switch {
	case !hasExpiry:
		return expires, unauthorized(`the token needs "exp": a number of seconds since 1970, at most 24h ahead`)
	case !now.Before(expires):
		return expires, marked{unauthorized("the token expired at %s: get a new one from its issuer", expires.Format(time.RFC3339)), ErrTokenExpired}
	case expires.Sub(now) > maxUserTokenLife+issuerSkew:
		return expires, unauthorized(`the token's "exp" is more than 24h ahead: give it a shorter life, and count in seconds, not milliseconds`)
	case !hasBeginning && t.claims["nbf"] != nil:
		return expires, unauthorized(`the token's "nbf" must be a number of seconds since 1970`)
	case hasBeginning && begins.Sub(now) > issuerSkew:
		return expires, unauthorized(`the token is not valid before %s, its "nbf": check the issuer's clock`, begins.Format(time.RFC3339))
	}
	return expires, nil
}

// timeOf reads a claim that is a time. Unlike the library it keeps fractions of a second, and no number overflows.
func timeOf(claim any) (_ time.Time, ok bool) {
	const farFuture = 1e11
	seconds, ok := claim.(float64)
	return time.UnixMilli(int64(math.Round(1000 * min(max(seconds, 0), farFuture)))).UTC(), ok
}

// userID is the same for all tokens of one user of one issuer. It is longer than the ID of any token of the cluster's.
func (t userToken) userID(issuer string) (string, error) {
	subject, isText := t.claims["sub"].(string)
	switch {
	case !isText && t.claims["sub"] != nil:
		return "", unauthorized(`the token's "sub" must be a string: write a user's number as "7", not 7`)
	case subject == "":
		return "", unauthorized(`the token has no "sub": set it to a name or an ID of the user`)
	case len(subject) > maxSubjectBytes:
		return "", unauthorized(`the token's "sub" is longer than %d bytes, which is the limit`, maxSubjectBytes)
	}
	// No issuer's name has a space.
	sum := sha256.Sum256([]byte(issuer + " " + subject))
	return base64.RawURLEncoding.EncodeToString(sum[:18]), nil
}

// grants returns what the token asks for, which may be more than its issuer has.
func (t userToken) grants() (model.Grants, error) {
	lists, isObject := t.claims["ramify"].(map[string]any)
	put, putIsList := textsOf(lists["put"])
	get, getIsList := textsOf(lists["get"])
	if !isObject && t.claims["ramify"] != nil || !putIsList || !getIsList {
		return model.Grants{}, unauthorized(`the token's claim "ramify" must have the form {"get":["DOMAIN/QUEUE"],"put":[]}`)
	}
	// A field that a later version knows may narrow the token, so it cannot be ignored.
	for name := range lists {
		if name != "put" && name != "get" {
			return model.Grants{}, unauthorized(`the token's claim "ramify" has the field %.40q, and only "get" and "put" are known`, name)
		}
	}
	grants, err := model.Grants{Put: put, Get: get}.Tidy()
	if err != nil {
		return grants, unauthorized("the token has a bad grant: %v", err)
	}
	return grants, nil
}

// textsOf reads a claim that is a list of strings, or is left out.
func textsOf(claim any) (texts []string, ok bool) {
	items, isList := claim.([]any)
	for _, item := range items {
		text, isText := item.(string)
		if !isText {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, isList || claim == nil
}
