"""Say what went wrong, and what to do about it, without a traceback."""

lazy from botocore import exceptions as aws

from dynatide.errors import DynatideError, InputError
lazy from dynatide.aws import errors

FAILED, BAD_INPUT = 1, 2

_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_SIGN_IN = "Sign in (for example with `aws sso login`), or choose a profile with --profile."


def explain(problem: Exception) -> tuple[str, int] | None:
    """A sentence and an exit code, or None for a bug, whose traceback should be seen."""
    if isinstance(problem, DynatideError):
        return str(problem), BAD_INPUT if isinstance(problem, InputError) else FAILED
    if isinstance(problem, errors.AWS_ERRORS):
        return aws_failure(problem), FAILED
    if isinstance(problem, ValueError) and str(problem).startswith("Invalid endpoint"):  # botocore
        return (
            f"{problem}. An AWS_ENDPOINT_URL variable starts with http:// or https://.",
            BAD_INPUT,
        )
    if isinstance(problem, OSError):
        if problem.filename is None:
            return f"{problem.strerror or problem}.", FAILED
        return f"Cannot use {problem.filename}: {problem.strerror}.", BAD_INPUT
    return None


def aws_failure(problem: Exception) -> str:
    """The controller's sentence, unless a person at a terminal has a better remedy."""
    match problem:
        case aws.NoCredentialsError():
            return f"No AWS credentials were found. {_SIGN_IN}"
        case aws.SSOError() | aws.TokenRetrievalError() | aws.CredentialRetrievalError():
            return f"{str(problem).rstrip('.')}. {_SIGN_IN}"
        case aws.NoRegionError():
            return "No AWS Region is set. Pass --region, or set AWS_REGION."
        case aws.ProfileNotFound():
            return f"{problem}. `aws configure list-profiles` lists those that --profile accepts."
        case aws.ConnectionError() | aws.HTTPClientError():
            return f"{problem}. Check the network, --region and any AWS_ENDPOINT_URL variable."
        case aws.ClientError() if errors.code(problem) in _BAD_CREDENTIALS:
            return f"AWS refused the credentials ({errors.code(problem)}). {_SIGN_IN}"
        # AWS's own words name the action, the role, and any policy that denies it outright.
        case aws.ClientError() if errors.denied_action(problem) and "perform:" in str(problem):
            said = problem.response["Error"]["Message"].rstrip(".")
            return f"AWS denied the call: {said}. Allow that action in IAM."
    return errors.explain(problem)
