package auth

import (
	"bytes"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// EndUser is what a server must remember of a token that an issuer has signed, to judge it in later views without verifying it again.
type EndUser struct {
	// Issuer is as it was when the token was verified, and key is the one of its keys that signed.
	Issuer model.Issuer
	key    []byte
	// These name the view in which that was.
	founding model.Founding
	era      int64
	version  uint64
}

// userEndedIn is EndedIn for an end user. If the token is still good but its rights have changed, the error asks to try again.
func (c Caller) userEndedIn(view *model.View) error {
	user := c.User
	verifiedIn := model.View{Founding: user.founding, Era: user.era, Version: user.version}
	if verifiedIn.After(view) {
		return nil
	}
	issuer, exists := view.Issuer(user.Issuer.Name)
	switch {
	case !exists:
		return unauthorized("the token's issuer %s has been removed", user.Issuer.Name)
	case !slices.ContainsFunc(issuer.Keys, func(key []byte) bool { return bytes.Equal(key, user.key) }):
		return unauthorized("issuer %s no longer has the key that signed the token: get a new one", issuer.Name)
	case issuer.UserLimits != user.Issuer.UserLimits || !c.Grants.SameUnder(issuer):
		return model.Errorf(model.CodeUnavailable, "the rights or limits of issuer %s have changed: connect again", issuer.Name)
	}
	return nil
}
