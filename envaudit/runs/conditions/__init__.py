"""The conditions of a result: all that it rests on. It is reused, resumed or merged only while they hold."""
