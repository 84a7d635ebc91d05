package node

import (
	"context"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// SetUser gives an image that [Push] made a numeric user, which a pod with runAsNonRoot needs.
func SetUser(ctx context.Context, reference, user string) error {
	tag, err := localTag(reference)
	if err != nil {
		return err
	}
	image, err := remote.Image(tag, remote.WithContext(ctx))
	if err != nil {
		return err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return err
	}
	file.Config.User = user
	image, err = mutate.Config(image, file.Config)
	if err != nil {
		return err
	}
	return push(ctx, reference, image)
}
