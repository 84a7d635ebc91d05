package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Account is a service account with credentials.
type Account struct {
	Namespace, Name string
	User            string // system:serviceaccount:NAMESPACE:NAME
	Kubeconfig      string // a file's path; it refers to TokenFile
	TokenFile       string
	Config          *rest.Config
	Client          kubernetes.Interface

	cluster *Cluster
}

// Grant is a set of permissions in one namespace, or in the whole cluster if Namespace is empty.
type Grant struct {
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// Rule builds a rule from lists separated by spaces: Rule("", "services pods", "list watch").
func Rule(group, resources, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
}

// CoreDNSGrant is all that CoreDNS may do, in a vCluster and in a kubeadm cluster alike.
func CoreDNSGrant() Grant {
	return Grant{Rules: []rbacv1.PolicyRule{
		Rule("", "endpoints services pods namespaces", "list watch"),
		Rule("discovery.k8s.io", "endpointslices", "list watch"),
	}}
}

// CoreDNSAccount returns kube-system/coredns with the [CoreDNSGrant].
func (c *Cluster) CoreDNSAccount(ctx context.Context) (*Account, error) {
	return c.NewAccount(ctx, "kube-system", "coredns", CoreDNSGrant())
}

// NewAccount creates a service account and the namespaces involved, unless they exist, and returns
// once the grants are in force.
func (c *Cluster) NewAccount(ctx context.Context, namespace, name string, grants ...Grant) (*Account, error) {
	if err := c.createServiceAccount(ctx, namespace, name); err != nil {
		return nil, err
	}
	account, err := c.Account(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	for _, grant := range grants {
		if err := account.Grant(ctx, grant); err != nil {
			return nil, err
		}
	}
	return account, nil
}

func (c *Cluster) createServiceAccount(ctx context.Context, namespace, name string) error {
	if err := c.EnsureNamespace(ctx, namespace); err != nil {
		return err
	}
	_, err := c.Client.CoreV1().ServiceAccounts(namespace).Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return ignore(err, apierrors.IsAlreadyExists)
}

// Account returns new credentials for a service account that exists.
func (c *Cluster) Account(ctx context.Context, namespace, name string) (*Account, error) {
	dir, err := os.MkdirTemp(c.dir, "account-")
	if err != nil {
		return nil, err
	}
	a := &Account{
		Namespace: namespace, Name: name, User: "system:serviceaccount:" + namespace + ":" + name,
		Kubeconfig: filepath.Join(dir, "kubeconfig"), TokenFile: filepath.Join(dir, "token"), cluster: c,
	}
	if err := a.writeToken(ctx); err != nil {
		return nil, err
	}
	if a.Config, err = c.writeKubeconfig(a.Kubeconfig, &clientcmdapi.AuthInfo{TokenFile: a.TokenFile}); err != nil {
		return nil, err
	}
	a.Client, err = newClient(a.Config)
	return a, err
}

func (a *Account) writeToken(ctx context.Context) error {
	const month = 30 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month))}}
	reply, err := a.cluster.Client.CoreV1().ServiceAccounts(a.Namespace).CreateToken(ctx, a.Name, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for %s: %w", a.User, err)
	}
	return replaceFile(a.TokenFile, []byte(reply.Status.Token))
}

// RotateToken replaces the token file, and voids all older tokens by making the service account
// anew. Open watches go on, and the API server remembers a good token for ten seconds.
func (a *Account) RotateToken(ctx context.Context) error {
	if err := a.cluster.Client.CoreV1().ServiceAccounts(a.Namespace).Delete(ctx, a.Name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := a.cluster.createServiceAccount(ctx, a.Namespace, a.Name); err != nil {
		return err
	}
	return a.writeToken(ctx)
}

// Grant gives permissions and waits until they are in force. They replace those that an earlier
// Grant gave in the same namespace.
func (a *Account) Grant(ctx context.Context, grant Grant) error {
	meta := metav1.ObjectMeta{Name: a.roleName(), Namespace: grant.Namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}}
	rbac, update := a.cluster.Client.RbacV1(), metav1.UpdateOptions{} // RBAC objects are created by an update too
	var err error
	if grant.Namespace == "" {
		if _, err = rbac.ClusterRoles().Update(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: grant.Rules}, update); err == nil {
			role := rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}
			_, err = rbac.ClusterRoleBindings().Update(ctx,
				&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, update)
		}
	} else if err = a.cluster.EnsureNamespace(ctx, grant.Namespace); err == nil {
		if _, err = rbac.Roles(meta.Namespace).Update(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: grant.Rules}, update); err == nil {
			role := rbacv1.RoleRef{Kind: "Role", Name: meta.Name}
			_, err = rbac.RoleBindings(meta.Namespace).Update(ctx,
				&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, update)
		}
	}
	if err != nil {
		return fmt.Errorf("grant to %s: %w", a.User, err)
	}
	return a.waitForAccess(ctx, grant, true)
}

// Revoke takes back a Grant and waits until it is refused. Open watches go on.
func (a *Account) Revoke(ctx context.Context, grant Grant) error {
	rbac := a.cluster.Client.RbacV1()
	remove := rbac.ClusterRoleBindings().Delete
	if grant.Namespace != "" {
		remove = rbac.RoleBindings(grant.Namespace).Delete
	}
	if err := remove(ctx, a.roleName(), metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("revoke from %s: %w", a.User, err)
	}
	return a.waitForAccess(ctx, grant, false)
}

func (a *Account) roleName() string { return "lab:" + a.Namespace + ":" + a.Name }

// waitForAccess asks about the first permission of each rule.
func (a *Account) waitForAccess(ctx context.Context, grant Grant, allowed bool) error {
	for _, rule := range grant.Rules {
		if len(rule.Resources) == 0 {
			continue
		}
		access := &authorizationv1.ResourceAttributes{Namespace: grant.Namespace, Group: rule.APIGroups[0], Verb: rule.Verbs[0]}
		access.Resource, access.Subresource, _ = strings.Cut(rule.Resources[0], "/")
		if len(rule.ResourceNames) > 0 {
			access.Name = rule.ResourceNames[0]
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: a.User,
			ResourceAttributes: access}}
		err := Wait(ctx, func() error {
			reply, err := a.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err == nil && reply.Status.Allowed != allowed {
				return fmt.Errorf("%s may %s %s: still %t", a.User, access.Verb, access.Resource, !allowed)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
