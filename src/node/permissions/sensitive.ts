// The files that ask although no rule restricts them. Paths have `/`, and start at the workspace if they are in it.

const SECRET_NAME =
  /^(\.env([._-].*|rc)?|.*\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519)\w*|\.(npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials|dev\.vars)|\.?credentials(\.(json|ya?ml|toml))?|\.?secrets?\.(json|ya?ml|toml)|(service[-_]?account|client_secret).*\.json)$/i;
const SECRET_PLACE = /(^|\/)(\.(ssh|aws|gnupg)\/|\.kube\/config$|\.docker\/config\.json$)/i;
const TEMPLATE = /(^|[._-])(example|sample|template|tmpl|dist|defaults?|pub)(\.|$)/i;
const PROTECTED =
  /(^|\/)(\.claude(?!\/worktrees\/.)|\.config\/git|\.(git|husky|vscode|idea|devcontainer|cargo|yarn|mvn|gitconfig|gitmodules|mcp\.json|claude\.json|npmrc|yarnrc(\.yml)?|pnpmfile\.cjs|pnp\.cjs|envrc|ripgreprc|bazelrc|pre-commit-config\.yaml|bash(rc|_(profile|login|logout|aliases))|z(shrc|shenv|profile|login|logout)|profile)|\.?(lefthook\.ya?ml|bunfig\.toml))(\/|$)/i;

/** Whether a file of this name usually holds secrets. */
export function isSecret(path: string): boolean {
  const name = path.slice(path.lastIndexOf("/") + 1);
  return (SECRET_NAME.test(name) || SECRET_PLACE.test(path)) && !TEMPLATE.test(name);
}

/** Whether a change here alters what later runs, or what is later allowed. */
export const isProtected = (path: string): boolean => PROTECTED.test(path);
