package provenance_test

import (
	"fmt"
	"log"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
)

func Example() {
	exported, _ := charttest.Keyrings(charttest.Key("releases", nil)) // as from gpg --export-secret-keys
	archive := charttest.Archive("web", "1.2.0")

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
