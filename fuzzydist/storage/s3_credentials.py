"""Why boto3 has no credentials to give, in words that name the cause and quote no secret."""

import botocore.exceptions

from fuzzydist.errors import ErrorKind, StorageError

CHECK_CREDENTIALS = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)"

_TOKEN = "the token in AWS_WEB_IDENTITY_TOKEN_FILE"
_ROLE = "the role (AWS_ROLE_ARN, or the profile's role_arn)"
_BAD_KEYS = "the keys that are to assume the role are wrong or have expired", CHECK_CREDENTIALS
# What STS means by each code, and the remedy.
_STS_REFUSALS = {
    "InvalidIdentityToken": (
        "STS does not accept the web identity token",
        f"Check that IAM has an OIDC provider for the issuer and the audience of {_TOKEN}",
    ),
    "ExpiredTokenException": ("the web identity token has expired", f"Renew {_TOKEN}"),
    "IDPRejectedClaim": ("the identity provider has rejected the web identity token", f"Renew {_TOKEN}"),
    "IDPCommunicationError": ("STS cannot reach the identity provider", "Check that the token's issuer is up"),
    "AccessDenied": ("STS does not let this identity assume the role", f"Check the trust policy of {_ROLE}"),
    "RegionDisabledException": (
        "STS is turned off in this region",
        "Turn it on, or change AWS_DEFAULT_REGION",
    ),
    "InvalidClientTokenId": _BAD_KEYS,
    "SignatureDoesNotMatch": _BAD_KEYS,
    "ExpiredToken": _BAD_KEYS,
}
# AWS also answers InvalidIdentityToken when it fails to fetch the provider's keys.
_PASSING_CODES = ("InvalidIdentityToken", "IDPCommunicationError", "Throttling")
_UNREACHABLE = (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError)


def lookup_failure(uri: str, bucket: str, error: Exception) -> StorageError:
    """Explain an exception that a source of credentials has raised."""
    kind, remedy = ErrorKind.DENIED, f"{CHECK_CREDENTIALS}. If the bucket is public, give --unsigned {bucket}"
    if isinstance(error, botocore.exceptions.ClientError):
        code, status = code_and_status(error)
        if code in _STS_REFUSALS:
            cause, remedy = _STS_REFUSALS[code]
        elif code == "Throttling" or status == 429 or status >= 500:
            kind, cause, remedy = ErrorKind.UNAVAILABLE, f"{error.operation_name} answered {status}", "Run again later"
        else:
            cause, remedy = f"{error.operation_name} was refused", f"Check {_ROLE} and its settings"
        cause = f"cannot get credentials: {cause} ({code})"
    elif isinstance(error, _UNREACHABLE):
        kind, cause = (
            ErrorKind.UNAVAILABLE,
            f"no answer from the credentials service ({type(error).__name__})",
        )
        remedy = "Check that STS or SSO can be reached, and AWS_ENDPOINT_URL_STS if it is set"
    elif isinstance(error, OSError):
        cause, remedy = f"cannot get credentials: {error.filename}: {error.strerror}", "Check that file"
    elif isinstance(error, botocore.exceptions.CredentialRetrievalError):  # not quoted, as its text may hold a secret
        cause = f"cannot get credentials from the source {error.kwargs['provider']}"
    elif isinstance(error, botocore.exceptions.BotoCoreError):
        cause = str(error).rstrip(".")
    else:  # as when a credential_process prints something other than JSON
        cause = f"cannot get credentials ({type(error).__name__})"
    return StorageError(kind, cause, uri, remedy)


def may_pass(error: Exception) -> bool:
    """Whether another lookup may succeed. A metadata service that is too busy looks like no credentials at all."""
    if isinstance(error, botocore.exceptions.ClientError):
        code, status = code_and_status(error)
        return code in _PASSING_CODES or status == 429 or status >= 500
    return isinstance(error, botocore.exceptions.NoCredentialsError | botocore.exceptions.CredentialRetrievalError)


def code_and_status(error: botocore.exceptions.ClientError) -> tuple[str, int]:
    reply = error.response
    return reply.get("Error", {}).get("Code", ""), reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
