import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
