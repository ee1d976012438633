package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	issuer  = "board"
	maxUser = 999
)

func userTopic(id int) string { return "user." + strconv.Itoa(id) }

// signer makes the users' tokens. It never calls Ramify, which knows only its public key.
type signer struct {
	key      ed25519.PrivateKey
	lifetime time.Duration
}

// sign lets a user read the public entries and its own, and put picks under its own topic.
func (s signer) sign(id int) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": issuer,
		"sub": userTopic(id),
		"exp": time.Now().Add(s.lifetime).Unix(),
		"ramify": map[string][]string{
			"get": {boardQueue + "?topic=public.#", boardQueue + "?topic=" + userTopic(id) + ".#"},
			"put": {picksQueue + "?topic=" + userTopic(id)},
		},
	}).SignedString(s.key)
}

// ServeHTTP believes whoever asks. A real backend takes the user from its own login session.
func (s signer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.FormValue("user"))
	if err != nil || id < 1 || id > maxUser {
		http.Error(w, fmt.Sprintf("user must be a number from 1 to %d", maxUser), http.StatusBadRequest)
		return
	}
	token, err := s.sign(id)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	fmt.Fprint(w, token)
}

func (s signer) publicPEM() (string, error) {
	der, err := x509.MarshalPKIXPublicKey(s.key.Public())
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), err
}
