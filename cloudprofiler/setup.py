"""What a project's admin runs to let the fleet read its profiles."""

import re
import secrets
import shlex

from profiles.errors import UsageError

_PROJECT_ID = re.compile(r"(?:[a-z0-9][a-z0-9.-]{0,61}\.[a-z]{2,}:)?[a-z][a-z0-9-]{0,28}[a-z0-9]")
_PRINCIPAL = re.compile(
    r"principal://iam\.googleapis\.com/[!-~]+|(?:serviceAccount|user):[!-~]+@[a-zA-Z0-9.-]+"
)

_SCRIPT = """\
#!/usr/bin/env bash
# Lets profsync read this project's Cloud Profiler profiles. No key is created.
# Check these, then save this file and run it with bash in Cloud Shell. It is safe to run twice.
#
#   Project:     {project}
#   Account:     {account} (connection {connection})
#   Reader:      {reader}
#   Permission:  cloudprofiler.profiles.list, and no other
#   Used by:     {principal}
#
# profsync will be able to read the profiles' stacks, function and file names, build ids and labels.
set -euo pipefail

project={project}
reader={reader}
fleet={quoted_principal}
role=profsyncReader

in_project() {{ gcloud "$@" --project="$project" --quiet; }}

# A new account or role takes a while to be known everywhere.
patiently() {{
  for _ in {{1..12}}; do
    "$@" >/dev/null && return
    sleep 10
  done
  return 1
}}

in_project services enable \\
  {{cloudprofiler,cloudresourcemanager,iam,iamcredentials,sts}}.googleapis.com

if ! in_project iam service-accounts describe "$reader" &>/dev/null; then
  in_project iam service-accounts create "${{reader%@*}}" --display-name="profsync reader"
fi

grants=(--permissions=cloudprofiler.profiles.list --stage=GA --title="profsync reader")
if deleted=$(in_project iam roles describe "$role" --format='value(deleted)' 2>/dev/null); then
  if [[ $deleted == True ]]; then in_project iam roles undelete "$role"; fi
  in_project iam roles update "$role" "${{grants[@]}}"
else
  in_project iam roles create "$role" "${{grants[@]}}"
fi

patiently in_project projects add-iam-policy-binding "$project" \\
  --member="serviceAccount:$reader" --role="projects/$project/roles/$role" --condition=None
patiently in_project iam service-accounts add-iam-policy-binding "$reader" \\
  --member="$fleet" --role={impersonation_role} --condition=None

echo "Done. Next: profsync connection validate {connection} --wait 10m"
"""


def parse_project_id(text: str) -> str:
    project = text.strip().removeprefix("projects/")
    if project.isdigit():
        cause = f"{project} is a project number."
    elif not _PROJECT_ID.fullmatch(project):
        cause = f"{text!r} is not a project id."
    else:
        return project
    fix = "Give the id, such as shop-prod-1234: `gcloud projects list` shows it as PROJECT_ID."
    raise UsageError("bad_project_id", cause, fix)


def parse_principal(text: str | None) -> str:
    if text and _PRINCIPAL.fullmatch(text):
        return text
    raise UsageError(
        "bad_setting",
        f"PROFSYNC_PRINCIPAL is {'not one IAM member' if text else 'not set'}.",
        "Set it to the fleet's identity: principal://iam.googleapis.com/..., "
        "serviceAccount:EMAIL or user:EMAIL.",
    )


def new_reader(project: str) -> str:
    """The id is random, so a tenant who names somebody else's project reaches no reader."""
    domain, _, name = project.rpartition(":")
    host = f"{name}.{domain}" if domain else name
    return f"profsync-{secrets.token_hex(10)}@{host}.iam.gserviceaccount.com"


def setup_script(
    *, connection: str, account: str, project: str, reader: str, principal: str
) -> str:
    """Takes parsed values only. Of those, just the principal can hold shell syntax."""
    federated = principal.startswith("principal:")
    role = "workloadIdentityUser" if federated else "serviceAccountTokenCreator"
    return _SCRIPT.format(
        connection=connection,
        account=account,
        project=project,
        reader=reader,
        principal=principal,
        quoted_principal=shlex.quote(principal),
        impersonation_role=f"roles/iam.{role}",
    )
