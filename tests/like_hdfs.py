"""A file system with the habits that Arrow's source gives its HDFS client."""

import os

from pyarrow import fs


@fs.FileSystemHandler.register
class LikeHdfs:
    """Shows unfinished files, and has only OSError for a missing one.

    It makes the folders above a new file, but not those above the target of a move.
    """

    def __init__(self, root):
        self.disk, self.created = fs.SubTreeFileSystem(str(root), fs.LocalFileSystem()), []

    def __getattr__(self, name):
        return getattr(self.disk, name)

    def get_type_name(self):
        return "hdfs"

    def get_file_info_selector(self, selector):
        return self.disk.get_file_info(selector)

    def open_output_stream(self, path, metadata):
        self.created.append(os.path.basename(path))
        self.disk.create_dir(os.path.dirname(path))
        return self.disk.open_output_stream(path, compression=None)

    def create_dir(self, path, recursive):
        self.disk.create_dir(path, recursive=recursive)

    def delete_file(self, path):
        if self.disk.get_file_info(path).type == fs.FileType.NotFound:
            raise OSError("HDFS Delete failed, errno: 5 (Input/output error)")
        self.disk.delete_file(path)
