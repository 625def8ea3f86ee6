package provenance_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
)

// exportedKey returns a new key, as gpg --export-secret-keys writes one.
func exportedKey() []byte {
	key, err := openpgp.NewEntity("releases", "", "releases@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		log.Fatal(err)
	}
	var exported bytes.Buffer
	if err := key.SerializePrivate(&exported, nil); err != nil {
		log.Fatal(err)
	}
	return exported.Bytes()
}

func Example() {
	web, err := chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: web, version: 1.2.0}")}}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	var packed bytes.Buffer
	if err := web.WriteArchive(&packed); err != nil {
		log.Fatal(err)
	}
	exported, archive := exportedKey(), packed.Bytes()

	keyring, err := provenance.ParseKeyring(exported)
	if err != nil {
		log.Fatal(err)
	}
	signer, err := keyring.Signer("releases@example.test", nil)
	if err != nil {
		log.Fatal(err)
	}
	signature, err := signer.Sign("web-1.2.0.tgz", archive) // publish as web-1.2.0.tgz.prov
	if err != nil {
		log.Fatal(err)
	}

	verified, err := keyring.Verify("web-1.2.0.tgz", archive, signature)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verified.SignedBy)
	// Output: [releases <releases@example.test>]
}
