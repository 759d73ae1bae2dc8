"""What can be typed: each verb's arguments, options and help.

Every command loads these modules, so a verb imports what does its work only when it runs.
"""
