package engine

import (
	"encoding/base64"
	"encoding/pem"
	"math"
	"reflect"
)

// The steps of one operation. These are few for the time that it takes, so that
// a chart can still make a key or hash a password for each of hundreds of users.
const (
	curveKeySteps  = 100
	passwordSteps  = 10_000
	rsa2048Steps   = 10_000
	rsa4096Steps   = 50_000
	signatureSteps = 500 // with an RSA key of 2,048 bits, or less
	requestSteps   = 1000
)

// The sizes of RSA keys in DER. The time to use one grows with the cube of that.
const (
	rsa2048Bytes = 1200
	maxKeyBytes  = 10_000 // 16,384 bits
)

// cryptoGuards returns the guards of the functions that make keys and
// certificates or ask a server, by their names.
func cryptoGuards() map[string]guard {
	return map[string]guard{
		"lookup getHostByName":           func(r *Run, _ []any) { r.step(requestSteps) },
		"bcrypt htpasswd derivePassword": func(r *Run, _ []any) { r.step(passwordSteps) },
		"genPrivateKey": func(r *Run, a []any) {
			switch a[0] {
			case "", "rsa", "dsa":
				r.step(rsa4096Steps)
			default:
				r.step(curveKeySteps)
			}
		},
		"genCA genSelfSignedCert": func(r *Run, _ []any) { r.step(rsa2048Steps) },
		"genSignedCert": func(r *Run, a []any) {
			r.step(rsa2048Steps)
			r.needKey(keyOf(a[4]))
		},
		"genCAWithKey genSelfSignedCertWithKey": func(r *Run, a []any) { r.needKey(a[len(a)-1].(string)) },
		"genSignedCertWithKey": func(r *Run, a []any) {
			r.needKey(keyOf(a[4]))
			r.needKey(a[5].(string))
		},
		"buildCustomCert": func(r *Run, a []any) {
			key, _ := base64.StdEncoding.DecodeString(a[1].(string))
			r.needKey(string(key))
		},
	}
}

// keyOf returns the key of one of Sprig's certificates, whose type is not exported.
func keyOf(certificate any) string { return reflect.ValueOf(certificate).FieldByName("Key").String() }

func (r *Run) needKey(text string) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return
	} else if len(block.Bytes) > maxKeyBytes {
		r.exceed("", "the size of a private key, in bytes,", maxKeyBytes)
	}
	r.work(signatureSteps * max(1, math.Pow(float64(len(block.Bytes))/rsa2048Bytes, 3)))
}
