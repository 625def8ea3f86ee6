package provenance_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
)

const file = "web-1.0.0.tgz"

func sign(secret, archive []byte) []byte {
	signer := charttest.Must(charttest.Must(provenance.ParseKeyring(secret)).Signer("", nil))
	return charttest.Must(signer.Sign(file, archive))
}

func TestBothWaysWithHelm(t *testing.T) {
	rsa := &packet.Config{Algorithm: packet.PubKeyAlgoRSA, RSABits: 2048}
	for _, c := range []struct {
		helm, kind string
		config     *packet.Config
	}{{"helm3", "RSA", rsa}, {"helm4", "RSA", rsa}, {"helm4", "Ed25519", nil}} {
		t.Run(c.helm+" "+c.kind, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			secret, public := charttest.Keyrings(charttest.Key("signer", c.config))
			extra := "keywords: [a]\nannotations: {text: \"one \\n...\\n-----two\"}"
			archive := charttest.Archive("web", "1.0.0", extra)
			path := charttest.Write(dir, file, archive)
			charttest.Write(dir, file+".prov", sign(secret, archive))
			charttest.Helm(t, c.helm, "verify", path, "--keyring", charttest.Write(dir, "public.gpg", public))

			for _, f := range charttest.Files("web", "1.0.0", extra) {
				charttest.Write(dir, "web/"+f.Name, f.Data)
			}
			charttest.Helm(t, c.helm, "package", filepath.Join(dir, "web"), "-d", dir, "--sign", "--key", "signer", "--keyring", charttest.Write(dir, "secret.gpg", secret))
			keyring := charttest.Must(provenance.LoadKeyring(filepath.Join(dir, "public.gpg")))
			got, err := keyring.Verify(path, charttest.Must(os.ReadFile(path)), charttest.Must(os.ReadFile(path+".prov")))
			if err != nil || got.SignedBy[0] != "signer <signer@example.test>" || got.Digest == transfer.Digest(archive) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	key := charttest.Key("signer", nil)
	secret, public := charttest.Keyrings(key)
	_, stranger := charttest.Keyrings(charttest.Key("stranger", nil))
	charttest.Check(key.RevokeKey(packet.KeyCompromised, "", nil))
	_, revoked := charttest.Keyrings(key)
	archive, changed := charttest.Archive("web", "1.0.0"), charttest.Archive("web", "1.0.0", "description: changed")
	good := string(sign(secret, archive))
	if lines := strings.Split(good, "\n"); !strings.HasPrefix(lines[len(lines)-3], "=") {
		t.Errorf("GnuPG needs the armor's checksum:\n%s", good)
	}
	claim := fmt.Sprintf("\n...\nfiles:\n  %s: %s\n", file, transfer.Digest(changed))
	for name, c := range map[string]struct {
		keyring, archive []byte
		file, text       string
		want             provenance.Reason
	}{
		"good":           {public, archive, file, good, ""},
		"BOM and CRLF":   {public, archive, file, "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"), ""},
		"other archive":  {public, changed, file, good, provenance.Changed},
		"unsigned claim": {public, changed, file, claim + good + claim, provenance.Changed},
		"edited":         {public, changed, file, strings.Replace(good, transfer.Digest(archive), transfer.Digest(changed), 1), provenance.BadSignature},
		"renamed":        {public, archive, "web-2.0.0.tgz", good, provenance.OtherFile},
		"stranger":       {stranger, archive, file, good, provenance.UnknownKey},
		"revoked":        {revoked, archive, file, good, provenance.UnusableKey},
		"cut":            {public, archive, file, good[:100], provenance.Malformed},
		"empty":          {public, archive, file, "", provenance.Unsigned},
	} {
		_, err := charttest.Must(provenance.ParseKeyring(c.keyring)).Verify(c.file, c.archive, []byte(c.text))
		if refusal, ok := errors.AsType[*provenance.Error](err); ok && refusal.Reason != c.want || !ok && (err != nil || c.want != "") {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestChoosingAKey(t *testing.T) {
	locked, open := charttest.Key("team-locked", nil), charttest.Key("team-open", nil)
	charttest.Check(locked.EncryptPrivateKeys([]byte("sesame"), nil))
	expired := charttest.Key("expired", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: 1, Time: func() time.Time { return time.Now().Add(-time.Hour) }})
	text := bytes.NewBufferString("\ufeff")
	for _, key := range []*openpgp.Entity{locked, open, expired} { // armored one by one, as cat joins them
		secret, _ := charttest.Keyrings(key)
		w := charttest.Must(armor.Encode(text, openpgp.PrivateKeyType, nil))
		charttest.Must(w.Write(secret))
		charttest.Check(w.Close())
		text.WriteString("\n")
	}
	keyring := charttest.Must(provenance.ParseKeyring(text.Bytes()))
	for _, c := range [][3]string{
		{"locked", "sesame", "<nil>"}, {"locked", "wrong", "passphrase"}, {"team-open@example.test", "", "<nil>"},
		{open.PrimaryKey.KeyIdString(), "", "<nil>"}, {"team", "", "several"}, {"nobody", "", "no key"}, {"expired", "", "has expired"},
	} {
		if _, err := keyring.Signer(c[0], func() ([]byte, error) { return []byte(c[1]), nil }); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
	_, public := charttest.Keyrings(open)
	if _, err := charttest.Must(provenance.ParseKeyring(public)).Signer("", nil); !strings.Contains(fmt.Sprint(err), "no private key") {
		t.Error(err)
	}
}

// keybox lays out keys as GnuPG does: a header, and a record for each.
func keybox(flags byte, keys ...[]byte) []byte {
	box := append([]byte("\x00\x00\x00\x20\x01\x01\x00\x02KBXf"), make([]byte, 20)...)
	box = append(box, "\x00\x00\x00\x08\x03\x01\x00\x00"...) // an X.509 certificate
	for _, key := range keys {
		box = append(binary.BigEndian.AppendUint32(box, uint32(16+len(key)+20)), 2, 1, 0, flags, 0, 0, 0, 16)
		box = slices.Concat(binary.BigEndian.AppendUint32(box, uint32(len(key))), key, make([]byte, 20))
	}
	return box
}

func TestKeyringFormats(t *testing.T) {
	secret, public := charttest.Keyrings(charttest.Key("signer", nil))
	_, stranger := charttest.Keyrings(charttest.Key("stranger", nil))
	archive := charttest.Archive("web", "1.0.0")
	var armored bytes.Buffer
	w := charttest.Must(armor.Encode(&armored, openpgp.PublicKeyType, nil))
	charttest.Must(w.Write(public))
	charttest.Check(w.Close())
	box := keybox(0, stranger, []byte("\xc6\x01\x09"), public) // the second is of an unknown version
	for name, c := range map[string]struct {
		file string
		data []byte
		want string
	}{
		"keybox":          {"pubring.kbx", box, "<nil>"},
		"cut keybox":      {"pubring.kbx", box[:len(box)-1], "damaged"},
		"ephemeral key":   {"pubring.kbx", keybox(2, public), "no OpenPGP key"},
		"UTF-16":          {"pubring.gpg", []byte("\xff\xfe" + strings.Join(strings.Split(armored.String(), ""), "\x00") + "\x00"), "<nil>"},
		"other armor too": {"pubring.gpg", slices.Concat(sign(secret, archive), armored.Bytes()), "<nil>"},
		"a database":      {"pubring.gpg", []byte("SQLite format 3\x00"), "gpg --export"},
		"missing":         {"other", nil, "gpg --export"},
	} {
		keyring, err := provenance.LoadKeyring(filepath.Join(filepath.Dir(charttest.Write(t.TempDir(), c.file, c.data)), "pubring.gpg"))
		if err == nil {
			_, err = keyring.Verify(file, archive, sign(secret, archive))
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func FuzzParseKeyring(f *testing.F) {
	_, public := charttest.Keyrings(charttest.Key("signer", nil))
	f.Add(public)
	f.Add(keybox(0, public))
	f.Fuzz(func(t *testing.T, data []byte) {
		if keyring, err := provenance.ParseKeyring(data); (keyring == nil) == (err == nil) {
			t.Errorf("got %v, %v", keyring, err)
		}
	})
}

func FuzzVerify(f *testing.F) {
	secret, public := charttest.Keyrings(charttest.Key("signer", nil))
	keyring := charttest.Must(provenance.ParseKeyring(public))
	f.Add(sign(secret, charttest.Archive("web", "1.0.0")))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := keyring.Verify(file, []byte("never signed"), text); !errors.As(err, new(*provenance.Error)) {
			t.Errorf("got %v", err)
		}
	})
}
