description: Time-incremental CLEAR10, from Flickr by upload date.
# Unzip elvishelvis6/CLEAR-Continual_Learning_Benchmark from the Hub, and point --test and --curated at the
# folders that hold the buckets 1 to 10.
extends: _continual
paper: clear10
scenario: time-incremental
engine: [flickr]
test: clear10/test/labeled_images
curated: clear10/train/labeled_images
classes: [baseball, bus, camera, cosplay, dress, hockey, laptop, racing, soccer, sweater]
steps:
  - {name: 1, since: 2007-04-09, until: 2008-03-20}
  - {name: 2, since: 2008-03-21, until: 2008-12-22}
  - {name: 3, since: 2008-12-23, until: 2009-09-06}
  - {name: 4, since: 2009-09-07, until: 2010-06-02}
  - {name: 5, since: 2010-06-03, until: 2011-02-04}
  - {name: 6, since: 2011-02-05, until: 2011-09-23}
  - {name: 7, since: 2011-09-24, until: 2012-06-04}
  - {name: 8, since: 2012-06-05, until: 2013-02-02}
  - {name: 9, since: 2013-02-03, until: 2013-09-07}
  - {name: 10, since: 2013-09-08, until: 2014-04-28}
